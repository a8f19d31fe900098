# The package, as build/python/longreach/ for the tests, and as what a wheel holds.
if(NOT SKBUILD)
  set(Python_EXECUTABLE /usr/bin/python3 CACHE FILEPATH "The Python of build/venv")
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)

# All of the program but main(). The module and the package's command share it, so a wheel has one engine.
add_library(longreach_program SHARED call.cpp keywords.cpp session.cpp worker.cpp)
target_link_libraries(longreach_program
  PUBLIC longreach_settings PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,longreach_tools>" CLI11::CLI11)
# Its calls stay within it, whatever else the process has loaded.
target_link_options(longreach_program PRIVATE LINKER:--no-undefined,-Bsymbolic-functions)
longreach_loads_modules(longreach_program)

add_executable(longreach_command ../main.cpp)
Python_add_library(longreach_python MODULE WITH_SOABI module.cpp)
target_link_libraries(longreach_command PRIVATE longreach_program)
target_link_libraries(longreach_python PRIVATE longreach_program pybind11::headers)
set_target_properties(longreach_command PROPERTIES OUTPUT_NAME longreach)
set_target_properties(longreach_python PROPERTIES OUTPUT_NAME _core CXX_VISIBILITY_PRESET hidden)
add_dependencies(longreach_python longreach_command)

set(package ${PROJECT_BINARY_DIR}/python/longreach)
set(binaries longreach_command longreach_program longreach_python)
set_target_properties(${binaries} PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(longreach_command longreach_python PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${package} LIBRARY_OUTPUT_DIRECTORY ${package})
# The time of a call goes into the engine.
target_compile_options(longreach_program PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_options(longreach_python PRIVATE $<$<CONFIG:Release>:-O1>)

if(SKBUILD)
  get_property(modules GLOBAL PROPERTY LONGREACH_MODULES)
  install(TARGETS ${binaries} ${modules} DESTINATION longreach)
  longreach_install_notices(${SKBUILD_METADATA_DIR}/licenses)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS longreach/*.py)
  foreach(source ${sources})
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
