#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace longreach::storage {

// Rounds up to a size that is short to spell: whole mebibytes, or from 10 GiB on, quarters of a gibibyte.
inline std::int64_t spelled_size(std::int64_t bytes) {
  const int shift = bytes <= std::int64_t{10239} << 20 ? 20 : 28;
  return (bytes + (std::int64_t{1} << shift) - 1) >> shift << shift;
}

// That size, in a form that --ram and --disk accept.
inline std::string size_text(std::int64_t bytes) {
  const std::int64_t mebibytes = spelled_size(bytes) >> 20;
  if (mebibytes < 10240) return fmt::format("{}M", mebibytes);
  return fmt::format("{}G", static_cast<double>(mebibytes) / 1024);
}

// Rounded down instead, for what there is rather than what is needed.
inline std::string room_text(std::int64_t bytes) {
  const int shift = bytes < std::int64_t{10240} << 20 ? 20 : 28;
  return size_text(bytes >> shift << shift);
}

}  // namespace longreach::storage
