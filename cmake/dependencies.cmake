# CPack runs this. The package depends on what the program and the library link, and only suggests what the
# modules do, since those are loaded only for a GPU or under mpirun.

# dpkg-shlibdeps works only in a package's source folder.
set(folder ${CPACK_PACKAGE_DIRECTORY}/dependencies)
file(WRITE ${folder}/debian/control "")
execute_process(COMMAND dpkg-shlibdeps -O --warnings=0 ${CPACK_LONGREACH_BINARIES}
  WORKING_DIRECTORY ${folder} OUTPUT_VARIABLE linked OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "dpkg-shlibdeps failed: ${failed}. It comes with dpkg-dev.")
endif()
string(REPLACE "shlibs:Depends=" "${CPACK_DEBIAN_PACKAGE_DEPENDS}, " CPACK_DEBIAN_PACKAGE_DEPENDS "${linked}")

set(suggested bash-completion)
foreach(module ${CPACK_LONGREACH_MODULES})
  execute_process(COMMAND objdump -p ${module} OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
  # NVIDIA's own packages of cuBLAS provide the second name.
  if(headers MATCHES "NEEDED +libcublas.so.([0-9]+)")
    list(APPEND suggested "libcublas${CMAKE_MATCH_1} | libcublas.so.${CMAKE_MATCH_1}")
  elseif(headers MATCHES "NEEDED +libnccl.so.([0-9]+)")
    list(APPEND suggested libnccl${CMAKE_MATCH_1})
  elseif(headers MATCHES "NEEDED +libmpi.so")
    list(APPEND suggested openmpi-bin)
  endif()
endforeach()
list(JOIN suggested ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)
