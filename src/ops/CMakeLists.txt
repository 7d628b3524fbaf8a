stapes_library(ops
  SOURCES attention.c complex.c convolution.c ctc.c decoding.c dense.c divergence.c dynamic_filter.c
          gates.c joint.c lattices.c logits.c losses.c movement.c narrow.c norm.c pointwise.c
          recurrent.c recurrent_cell.c rotary.c scaling.c shared_batch.c slices.c spans.c
          transducer.c
  USES stapes_tensor)
