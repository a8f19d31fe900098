#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace longreach::tools {

// The parsers throw std::invalid_argument, with the form that they expect.

// Bytes, from "8G", "512MiB" or "1.5g". Units are always binary.
std::int64_t parse_size(std::string_view text);
// Tokens, from "280000" or "280K". K is 1024, and the result must be whole.
std::int64_t parse_count(std::string_view text);
std::uint64_t parse_unsigned(std::string_view text);
// Never infinite or NaN.
double parse_real(std::string_view text);

// "1.5 GiB"
std::string format_size(std::int64_t bytes);
// "280,000"
std::string format_count(std::int64_t count);
// As in "1 turn" and "1,200 turns".
std::string format_counted(std::int64_t count, std::string_view noun);
// "4:05" or "1:04:05"
std::string format_duration(double seconds);

}  // namespace longreach::tools
