#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace longreach::tools {

// It keeps the order of keys, which a template may print.
using JsonValue = nlohmann::ordered_json;

// Throws std::invalid_argument, with a clause on why, for a text that is not JSON, or is beyond the limits on
// its nesting and its counts. Those keep time and memory in proportion to its size. A lone surrogate is
// read as U+FFFD.
JsonValue parse_json(std::string_view text);

// In ASCII, as a Json is.
std::string dump_json(const JsonValue& value);

}  // namespace longreach::tools
