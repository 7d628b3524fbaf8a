# CPack runs this between installing the files and packing them.

set(usr ${CPACK_TEMPORARY_DIRECTORY}/usr)
set(work ${CPACK_TOPLEVEL_DIRECTORY}/work)

# Debian's own places and forms.
execute_process(COMMAND gzip -9n ${usr}/share/man/man1/stapes.1 COMMAND_ERROR_IS_FATAL ANY)
file(RENAME ${usr}/share/zsh/site-functions ${usr}/share/zsh/vendor-completions)
configure_file(${CMAKE_CURRENT_LIST_DIR}/lintian-overrides ${usr}/share/lintian/overrides/stapes
               COPYONLY NO_SOURCE_PERMISSIONS)

# Where this machine keeps MPI and CUDA says nothing about another.
file(GLOB plugins ${usr}/lib/stapes/*.so)
foreach(plugin IN LISTS plugins)
  file(RPATH_REMOVE FILE ${plugin})
endforeach()

# CPack's own search for dependencies would take in the plug-ins, and force their libraries on
# everybody. For its own shlibs it would call ldconfig from scripts, in place of the trigger.
file(GLOB_RECURSE library ${usr}/lib/libstapes.so.*.*)
file(WRITE ${work}/debian/control "")
file(MAKE_DIRECTORY ${usr}/../DEBIAN) # which marks a package's root
execute_process(COMMAND dpkg-shlibdeps -O ${usr}/bin/stapes ${library} WORKING_DIRECTORY ${work}
                OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${usr}/../DEBIAN)
string(REPLACE "shlibs:Depends=" "" found "${found}")
string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", ${found}")

if(NOT "$ENV{DEBEMAIL}" STREQUAL "")
  if(NOT "$ENV{DEBFULLNAME}" STREQUAL "")
    set(CPACK_DEBIAN_PACKAGE_MAINTAINER "$ENV{DEBFULLNAME}")
  endif()
  string(APPEND CPACK_DEBIAN_PACKAGE_MAINTAINER " <$ENV{DEBEMAIL}>")
endif()
