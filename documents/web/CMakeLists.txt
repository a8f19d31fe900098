find_package(nlohmann_json REQUIRED)
pkg_check_modules(GUMBO REQUIRED IMPORTED_TARGET GLOBAL gumbo)
pkg_check_modules(GMIME REQUIRED IMPORTED_TARGET GLOBAL gmime-3.0)

target_sources(longreach_documents PRIVATE
  controls.cpp css.cpp html.cpp list_marker.cpp mail.cpp markup.cpp mathml.cpp mbox.cpp notebook.cpp
  table.cpp tree.cpp)
target_link_libraries(longreach_documents PRIVATE nlohmann_json::nlohmann_json PkgConfig::GMIME PkgConfig::GUMBO)
