// Prints the headers of all the parts of a GGUF model as JSON, for the Python tests.
//
//   gguf_probe MODEL

#include <iostream>

#include <nlohmann/json.hpp>

#include "models/checkpoint/gguf.h"

int main(int argc, char** argv) try {
  using nlohmann::json;
  longreach::models::ModelFiles files(std::vector<std::string>(argv, argv + argc).at(1));
  json parts = json::array();
  for (const auto& part : open_gguf_parts(files, {})) {
    json tensors = json::array();
    for (const auto& [name, type, shape, offset, bytes] : part.tensors())
      tensors.push_back({name, type, shape, offset, bytes});
    parts.push_back({{"file", part.path().filename()}, {"metadata", part.metadata()}, {"tensors", tensors}});
  }
  std::cout << parts << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
