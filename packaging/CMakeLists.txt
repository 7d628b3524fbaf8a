# What is installed besides the programs and the libraries.

add_executable(fill_template completion.c fill_template.c man_page.c)
target_include_directories(fill_template PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fill_template PRIVATE stapes_cli)

# filled(NAME FOLDER INSTALLED_NAME) makes NAME from NAME.in.
function(filled name folder installed_name)
  add_custom_command(OUTPUT ${name} DEPENDS fill_template ${name}.in VERBATIM
    COMMAND fill_template ${CMAKE_CURRENT_SOURCE_DIR}/${name}.in ${name})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name} DESTINATION ${folder} RENAME ${installed_name})
endfunction()

filled(stapes.1 ${CMAKE_INSTALL_MANDIR}/man1 stapes.1)
filled(stapes.bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions stapes)
filled(stapes.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d stapes.fish)
filled(stapes.zsh ${CMAKE_INSTALL_DATADIR}/zsh/site-functions _stapes)

# All that `cmake --install` needs, and no test.
add_custom_target(installable ALL DEPENDS stapes.1 stapes.bash stapes.fish stapes.zsh)
add_dependencies(installable libstapes stapes)

# In a folder of its own, so that it hides ESPnet's script only from those who choose so.
file(RELATIVE_PATH program ${CMAKE_INSTALL_PREFIX}/lib/stapes/bin ${CMAKE_INSTALL_FULL_BINDIR}/stapes)
file(CREATE_LINK ${program} ${CMAKE_CURRENT_BINARY_DIR}/asr_train.py SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/asr_train.py DESTINATION lib/stapes/bin)

install(DIRECTORY ../recipes DESTINATION ${CMAKE_INSTALL_DATADIR}/stapes
        PATTERN *.sh PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                 WORLD_READ WORLD_EXECUTE)
install(DIRECTORY ../docs TYPE DOC)
install(FILES ../README.md TYPE DOC)

file(READ ../LICENSE licence)
if(TARGET stapes_cuda)
  string(APPEND licence "\nlib/stapes/stapes-cuda.so includes NVIDIA's CUDA runtime, which is under the\n"
                        "licence of the CUDA Toolkit.\n")
endif()
file(CONFIGURE OUTPUT copyright CONTENT "${licence}" @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/copyright TYPE DOC)
