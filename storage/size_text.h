#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace longreach::storage {

// Rounded up, and in a form that --ram and --disk accept.
inline std::string size_text(std::int64_t bytes) {
  const std::int64_t mebibytes = (bytes + (1 << 20) - 1) >> 20;
  return mebibytes < 10240 ? fmt::format("{}M", mebibytes) : fmt::format("{}G", (mebibytes + 1023) >> 10);
}

}  // namespace longreach::storage
