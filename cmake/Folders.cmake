# stapes_shareable(TARGET): its objects go into both the program and libstapes.
function(stapes_shareable target)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
endfunction()

# stapes_library(NAME SOURCES ... [USES folders and targets ...] [PACKAGES pkg-config names ...])
# Each folder of src/ is one static library, stapes_NAME.
function(stapes_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES;PACKAGES" ${ARGN})
  add_library(stapes_${name} STATIC ${arg_SOURCES})
  stapes_shareable(stapes_${name})
  target_link_libraries(stapes_${name} PUBLIC ${arg_USES})
  if(arg_PACKAGES)
    pkg_check_modules(${name}_packages REQUIRED IMPORTED_TARGET GLOBAL ${arg_PACKAGES})
    target_link_libraries(stapes_${name} PUBLIC PkgConfig::${name}_packages)
  endif()
endfunction()

# stapes_tests(FOLDER NAME... [USES targets ...])
# Builds tests/FOLDER/test_NAME.c against stapes_FOLDER, as the CTest case FOLDER/NAME.
function(stapes_tests folder)
  cmake_parse_arguments(arg "" "" "USES" ${ARGN})
  foreach(name IN LISTS arg_UNPARSED_ARGUMENTS)
    set(target test_${folder}_${name})
    add_executable(${target} test_${name}.c)
    target_link_libraries(${target} PRIVATE stapes_${folder} stapes_test_support ${arg_USES})
    add_test(NAME ${folder}/${name} COMMAND ${target})
  endforeach()
endfunction()
