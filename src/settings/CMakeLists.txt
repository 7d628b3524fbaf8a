stapes_library(settings
  SOURCES config.c copy.c espnet_flags.c espnet_flags_parse.c espnet_flags_table.c espnet_idle.c
          espnet_modules.c flags.c options.c settings.c wording.c
  USES stapes_formats stapes_text)
