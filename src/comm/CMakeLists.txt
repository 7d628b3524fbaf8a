stapes_library(comm SOURCES ranks.c transfers.c USES stapes_device)

# mpi_plugin(NAME PACKAGE) builds stapes-NAME.so if pkg-config knows the package.
function(mpi_plugin name package)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${package})
  if(NOT ${name}_FOUND OR STAPES_FUZZ)
    return()
  endif()
  add_library(stapes_${name} MODULE mpi/plugin.c)
  target_link_libraries(stapes_${name} PRIVATE PkgConfig::${name})
  set_target_properties(stapes_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME stapes-${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    C_VISIBILITY_PRESET hidden INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS stapes_${name} LIBRARY DESTINATION lib/stapes)
endfunction()

mpi_plugin(mpich mpich)
mpi_plugin(openmpi ompi-c)
