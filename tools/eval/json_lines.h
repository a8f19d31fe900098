#pragma once

#include <istream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace longreach::tools {

// The next line, with its line feed if it has one. Nothing, if it is longer than `most` bytes.
inline std::optional<std::string> read_line(std::istream& file, std::size_t most) {
  std::string line;
  for (int byte = 0; byte != '\n' && line.size() <= most;) {
    byte = file.rdbuf()->sbumpc();
    if (byte == EOF) break;
    line += static_cast<char>(byte);
  }
  return line.size() <= most ? std::optional(std::move(line)) : std::nullopt;
}

// A discarded value if `text` is not JSON. What lies deeper than a record needs is dropped, since copying or
// printing it would overflow the stack.
inline nlohmann::json parse_shallow(std::string_view text) {
  const auto shallow = [](int depth, nlohmann::json::parse_event_t, nlohmann::json&) { return depth < 5; };
  return nlohmann::json::parse(text, shallow, /*allow_exceptions=*/false);
}

}  // namespace longreach::tools
