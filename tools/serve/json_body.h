#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace longreach::tools {

// It keeps the order of keys, which a template may print.
using JsonValue = nlohmann::ordered_json;

// What becomes of an integer that does not fit in 64 bits.
enum class WideIntegers : std::uint8_t {
  kRounded,  // To a double.
  kQuoted,   // A string of its digits. So does one that fits only without a sign.
  kKept,     // A binary value of its digits, for dump_kept().
};

// Throws std::invalid_argument, with a clause on why, for a text that is not JSON, or is beyond the limits on
// its nesting and its counts. Those keep time and memory in proportion to its size. A lone surrogate is
// read as U+FFFD.
JsonValue parse_json(std::string_view text, WideIntegers wide = WideIntegers::kRounded);

// As dump(), with each integer that was kept as it was written.
std::string dump_kept(const JsonValue& value);

// In ASCII, as a Json is.
std::string dump_json(const JsonValue& value);

}  // namespace longreach::tools
