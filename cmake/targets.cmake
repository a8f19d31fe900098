find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)

# What every target of the project compiles with.
add_library(longreach_settings INTERFACE)
target_include_directories(longreach_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(longreach_settings INTERFACE Threads::Threads fmt::fmt)
# Contraction is off so that a result never depends on which loop the compiler chose to fuse.
target_compile_options(longreach_settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
  $<$<BOOL:${LONGREACH_WERROR}>:-Werror>>)
if(LONGREACH_SANITIZE)
  target_compile_options(longreach_settings INTERFACE
    -fsanitize=${LONGREACH_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  target_compile_definitions(longreach_settings INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(longreach_settings INTERFACE -fsanitize=${LONGREACH_SANITIZE})
endif()

# longreach_library(NAME SOURCES...) makes the static library longreach_NAME.
function(longreach_library name)
  add_library(longreach_${name} STATIC ${ARGN})
  target_link_libraries(longreach_${name} PUBLIC longreach_settings)
endfunction()

# longreach_precompile(TARGET HEADER...) parses the usual headers, and these, once for all of a target's files.
function(longreach_precompile target)
  set(headers algorithm chrono filesystem fmt/core.h functional map memory mutex optional span string thread vector
    ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "<\\0>")
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()
