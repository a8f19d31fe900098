find_package(Boost REQUIRED CONFIG COMPONENTS context)

add_library(cuda_emulator SHARED accesses.cpp cublas.cpp memory.cpp nccl.cpp processor.cpp ptx.cpp runtime.cpp)
target_include_directories(cuda_emulator PUBLIC include)
target_link_libraries(cuda_emulator PUBLIC longreach_settings PRIVATE Boost::context ${CMAKE_DL_LIBS})
if(LONGREACH_SANITIZE)
  target_compile_definitions(cuda_emulator PRIVATE LONGREACH_SANITIZED)
endif()
target_compile_options(cuda_emulator PRIVATE -fno-plt)
# The card outlives a module that is closed and opened again.
target_link_options(cuda_emulator PRIVATE LINKER:-z,nodelete)
set_target_properties(cuda_emulator PROPERTIES CXX_VISIBILITY_PRESET hidden)

# longreach_emulate(TARGET) compiles the .cu sources that TARGET has so far as C++, for the emulated GPU.
# Call it in the folder that makes the target, which is a program or a shared library or module.
function(longreach_emulate target)
  set(options -O2 -g1 -fPIC -fno-plt -fno-strict-aliasing -Wno-unknown-pragmas)
  # accesses.cpp answers the calls that this adds, unless real sanitizers do.
  if(NOT LONGREACH_SANITIZE)
    list(APPEND options -fsanitize=thread,alignment,bounds --param=tsan-instrument-func-entry-exit=0
      -U__SANITIZE_THREAD__ -U_FORTIFY_SOURCE -DLONGREACH_INSTRUMENTED)
  endif()
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
  target_link_libraries(${target} PRIVATE cuda_emulator)
endfunction()

longreach_test(emulator SOURCES emulator_test.cpp test_kernels.cu LIBRARIES cuda_emulator)
longreach_emulate(emulator_test)
