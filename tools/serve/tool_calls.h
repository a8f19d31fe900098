#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/serve/json_body.h"

// The syntaxes in which models call tools.
namespace longreach::tools {

// For each parameter of a tool, a bit for each JSON type that its schema allows. None, if that does not say.
using ParameterTypes = std::map<std::string, std::uint8_t, std::less<>>;
using Tools = std::map<std::string, ParameterTypes, std::less<>>;

// Of the `parameters` of a function. What is no schema names no type.
ParameterTypes parameter_types_of(const JsonValue& schema);

struct ToolCall {
  std::string name;
  std::string arguments;  // A JSON object.

  bool operator==(const ToolCall&) const = default;
};

struct ParsedCalls {
  std::vector<ToolCall> calls;
  std::string content;  // What stands after a call that a marker has closed.
};

inline constexpr std::string_view kCallTag = "<tool_call>";

// Of the rest of an answer, from kCallMarker or kCallTag on, or of one that is JSON. Nothing, unless every
// call is whole and names one of the tools. It takes linear time, and has the limits of parse_json().
std::optional<ParsedCalls> parse_calls(std::string_view text, const Tools& tools);

}  // namespace longreach::tools
