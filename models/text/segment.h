#pragma once

#include <cstdint>
#include <string>

namespace longreach::models {

using Token = std::int32_t;

// A stretch of a prompt. Control tokens are recognised only in markup, which a chat template wrote; in
// what a user wrote, the same characters stay text.
struct Segment {
  std::string text;
  bool markup = false;

  bool operator==(const Segment&) const = default;
};

}  // namespace longreach::models
