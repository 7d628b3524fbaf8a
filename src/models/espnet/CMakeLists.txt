stapes_family(
  augmentation.c decode.c dictionary.c family.c features.c fills.c front_end.c front_end_features.c
  front_end_masks.c hearing.c hybrid.c hybrid_decode.c inputs.c language_model.c light_convolution.c
  losses.c mask_ctc.c mask_ctc_decode.c mixture.c mixture_encoder.c multi_encoder.c refit.c
  rnn_attention.c rnn_decoder.c rnn_encoder.c scorer.c search.c shapes.c stack_forms.c steps.c
  text.c training.c transducer.c transducer_decode.c transducer_encoder.c transducer_losses.c
  transfer.c transformer_decoder.c transformer_encoder.c voices.c)
