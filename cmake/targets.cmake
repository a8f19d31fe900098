find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)

# What every target of the project compiles with.
add_library(longreach_settings INTERFACE)
target_include_directories(longreach_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(longreach_settings INTERFACE Threads::Threads fmt::fmt)
target_compile_definitions(longreach_settings INTERFACE LONGREACH_VERSION="${PROJECT_VERSION}")
# GCC takes a .cpp file that is included in a unity build for a header.
target_compile_options(longreach_settings INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
# Contraction is off so that a result never depends on which loop the compiler chose to fuse.
target_compile_options(longreach_settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off -fno-semantic-interposition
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
  cmake_language(EVAL CODE "cmake_language(DEFER CALL longreach_unite longreach_${name})")
endfunction()

# longreach_module(NAME SOURCES...) makes a library that is loaded at run time, and only where it is needed.
function(longreach_module name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE longreach_settings)
  target_link_options(${name} PRIVATE LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
endfunction()

# longreach_loads_modules(TARGET) puts a program or a library where it finds the modules that were built.
function(longreach_loads_modules target)
  get_property(modules GLOBAL PROPERTY LONGREACH_MODULES)
  if(modules)
    add_dependencies(${target} ${modules})
  endif()
  set_target_properties(${target} PROPERTIES BUILD_RPATH $ORIGIN
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

# longreach_ship(MODULE) makes a module part of the product, beside the program and in its package.
function(longreach_ship module)
  set_property(GLOBAL APPEND PROPERTY LONGREACH_MODULES ${module})
  set_target_properties(${module} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# longreach_install_notices(FOLDER) installs the licences of the fetched code that is compiled in.
function(longreach_install_notices folder)
  FetchContent_GetProperties(xgrammar)
  # picojson's licence is at the top of its header.
  install(FILES ${xgrammar_SOURCE_DIR}/LICENSE ${xgrammar_SOURCE_DIR}/NOTICE
    ${xgrammar_SOURCE_DIR}/3rdparty/picojson/picojson.h DESTINATION ${folder}/xgrammar)
endfunction()

# longreach_unite(TARGET) compiles the target's files of each folder as one, which takes under half the time.
# So names that are local to a file must differ within its folder. Call it once the target has all its sources.
function(longreach_unite target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(home ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${LONGREACH_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()
