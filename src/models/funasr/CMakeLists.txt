stapes_family(
  defaults.c encoder.c features.c folder.c llm.c nano.c nano_adaptor.c nano_chat.c nano_decode.c
  nano_freeze.c nano_training.c published.c sensevoice.c sensevoice_network.c sensevoice_rows.c
  sensevoice_text.c)
