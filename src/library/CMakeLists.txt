# The number in the soname. docs/compatibility.md says why it stays.
set(abi_version 1)

add_library(libstapes SHARED call.c model.c record.c score.c settings.c stream.c train.c)
add_library(stapes::stapes ALIAS libstapes)
stapes_shareable(libstapes)
target_include_directories(libstapes PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(libstapes PRIVATE stapes_runtime stapes_train)
# It is never unloaded, since OpenMP's threads and a plug-in's outlive any call.
target_link_options(libstapes PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:-z,defs)
set_target_properties(libstapes PROPERTIES
  OUTPUT_NAME stapes EXPORT_NAME stapes LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  SOVERSION ${abi_version} VERSION ${abi_version}.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(TARGET stapes_cuda)
  add_dependencies(libstapes stapes_cuda)
endif()

install(TARGETS libstapes EXPORT stapes INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/include/stapes.h TYPE INCLUDE)

include(CMakePackageConfigHelpers)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/stapes)
write_basic_package_version_file(stapes-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT stapes FILE stapes-config.cmake NAMESPACE stapes:: DESTINATION ${cmake_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/stapes-config-version.cmake DESTINATION ${cmake_folder})

# The file finds the rest from its own place, so it holds under any `cmake --install --prefix`.
file(RELATIVE_PATH headers_from_pkgconfig
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(stapes.pc.in stapes.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/stapes.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
