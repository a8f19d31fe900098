# The page's files become string literals. That is done when configuring, so that clang-tidy needs no build.
file(GLOB files CONFIGURE_DEPENDS *.css *.html *.js *.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
set(rows "")
foreach(file ${files})
  cmake_path(GET file FILENAME name)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" escaped "${hex}")
  string(APPEND rows "    {\"${name}\", \"${escaped}\"},\n")
endforeach()
configure_file(embedded.cpp.in embedded.cpp @ONLY)

target_sources(longreach_tools PRIVATE page.cpp ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
