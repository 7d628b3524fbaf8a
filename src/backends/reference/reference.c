#include "backends/reference/reference.h"

#include "backends/host_memory.h"
#include "backends/reference/kernels.h"

static void close_stream(Stream *stream)
{
    (void)stream;
}

void reference_open(Backend *backend)
{
    *backend = (Backend){.description = "reference", .close = close_stream};
    host_memory_install(backend);
    reference_install_dense(&backend->kernels);
    reference_install_rows(&backend->kernels);
    reference_install_attention(&backend->kernels);
    reference_install_spans(&backend->kernels);
    reference_install_convolution(&backend->kernels);
    reference_install_dynamic_filter(&backend->kernels);
    reference_install_channels(&backend->kernels);
    reference_install_alignment(&backend->kernels);
    reference_install_transducer(&backend->kernels);
    reference_install_recurrent(&backend->kernels);
    reference_install_complex(&backend->kernels);
    reference_install_logits(&backend->kernels);
    reference_install_update(&backend->kernels);
}
