cmake_minimum_required(VERSION 3.22)
project(longreach VERSION 0.1.0 LANGUAGES CXX)

option(LONGREACH_CUDA "Build the CUDA back end, if nvcc is found" ON)
option(LONGREACH_MPI "Build the MPI module, if Open MPI is found" ON)
option(LONGREACH_TESTS "Build the tests" OFF)
option(LONGREACH_UNITY "Compile the files of each folder as one" ON)
option(LONGREACH_WERROR "Treat compiler warnings as errors" OFF)
set(LONGREACH_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/targets.cmake)

# Each folder may use only those above it in this list; docs/architecture.md has the exact edges.
add_subdirectory(kernels)
add_subdirectory(storage)
add_subdirectory(memory)
add_subdirectory(models)
add_subdirectory(engine)
add_subdirectory(tools)

if(LONGREACH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
