find_package(GTest REQUIRED)
include(GoogleTest)

# longreach_test(NAME SOURCES file... LIBRARIES target...) makes the GoogleTest program NAME_test.
function(longreach_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE
    ${ARG_LIBRARIES} longreach_settings GTest::gmock GTest::gtest_main)
  target_compile_definitions(${name}_test PRIVATE
    LONGREACH_SOURCE_DIR="${PROJECT_SOURCE_DIR}" LONGREACH_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
  # The time of a test goes into the libraries; optimising its own code would only slow the build.
  target_compile_options(${name}_test PRIVATE -O0)
  longreach_unite(${name}_test)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST)
endfunction()

add_subdirectory(emulator)
add_subdirectory(kernels)
add_subdirectory(storage)
add_subdirectory(memory)
add_subdirectory(models)
add_subdirectory(engine)
add_subdirectory(engine/store)
add_subdirectory(tools)
add_subdirectory(oracle)
add_subdirectory(gpu)
add_subdirectory(fuzz)
