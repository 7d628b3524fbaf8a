stapes_library(cli
  SOURCES arguments.c baseline.c check_json.c check_list.c check_report.c command_asr_train.c
          command_check.c command_eval.c command_export.c command_info.c command_selftest.c
          command_tokenizer.c command_train.c command_transcribe.c commands.c eval_hypotheses.c
          eval_scores.c guide.c guide_asr_train.c help.c launch.c signals.c stream.c team.c
          terminal.c training.c transcript_formats.c
  USES stapes_asr_train stapes_runtime stapes_survey stapes_train)

add_executable(stapes main.c)
target_link_libraries(stapes PRIVATE stapes_cli)
set_target_properties(stapes PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
foreach(plugin IN ITEMS stapes_cuda stapes_mpich stapes_openmpi)
  if(TARGET ${plugin})
    add_dependencies(stapes ${plugin})
  endif()
endforeach()
install(TARGETS stapes)

# Under this name it stands in for ESPnet's script.
file(CREATE_LINK stapes ${PROJECT_BINARY_DIR}/asr_train.py SYMBOLIC)
