find_package(nlohmann_json REQUIRED)

# longreach_fuzzer(NAME SOURCES...): a program in a build for libFuzzer. In any other it is only compiled.
function(longreach_fuzzer name)
  if(LONGREACH_SANITIZE MATCHES fuzzer)
    add_executable(${name}_fuzzer ${name}_fuzzer.cpp ${ARGN})
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${name}_fuzzer.cpp)
    target_compile_options(${name}_fuzzer PRIVATE -O0)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE longreach_models nlohmann_json::nlohmann_json PkgConfig::UTF8PROC)
endfunction()

longreach_fuzzer(safetensors)
longreach_fuzzer(template)
longreach_fuzzer(tokenizer)
# These few files spare it a build of the whole program.
set(parsers engine/serve/stop_strings.cpp tools/json.cpp tools/unicode.cpp tools/serve/json_body.cpp
  tools/serve/messages.cpp tools/serve/request.cpp tools/serve/splitter.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
longreach_fuzzer(request ${parsers})
