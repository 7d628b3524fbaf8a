# The program as docs/extending.md has its reader build it: with examples/small_ctc, and with one
# more line in the table of families. The linker takes this table, and so leaves the library's.
set(table ${PROJECT_SOURCE_DIR}/src/models/families.def)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(READ ${table} lines)
file(CONFIGURE OUTPUT models/families.def CONTENT "FAMILY(SMALL_CTC_FAMILY)\n@lines@" @ONLY)

add_executable(stapes-small-ctc ${PROJECT_SOURCE_DIR}/src/cli/main.c
                                ${PROJECT_SOURCE_DIR}/src/models/families.c)
target_include_directories(stapes-small-ctc BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(stapes-small-ctc PRIVATE $<TARGET_PROPERTY:stapes,LINK_LIBRARIES>)
# Beside the plug-ins, where it looks for them.
set_target_properties(stapes-small-ctc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

set(family_target stapes-small-ctc)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/small_ctc small_ctc)
