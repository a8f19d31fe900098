#include "tools/serve/splitter.h"

#include <algorithm>
#include <optional>

#include "engine/text.h"
#include "tools/serve/json_fields.h"

namespace longreach::tools {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kCall = "<tool_call>";
constexpr std::string_view kCalled = "</tool_call>";

std::string_view without_indent(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpace), text.size()));
}

// Of one call, or of an array of them. Throws std::invalid_argument if it is neither.
void read_calls(std::string_view text, const std::set<std::string, std::less<>>& tools,
                std::vector<ToolCall>& calls) {
  JsonValue list = parse_json(text);
  if (!list.is_array()) list = JsonValue::array({std::move(list)});
  for (JsonValue& call : list) {
    std::string name = take_string(member(call, "name"));
    expect(tools.contains(name), "one of the tools", name);
    JsonValue* arguments = find_member(call, call.contains("parameters") ? "parameters" : "arguments");
    if (arguments != nullptr && arguments->is_string()) *arguments = parse_json(take_string(*arguments));
    calls.push_back({std::move(name), arguments != nullptr ? as_object(*arguments).dump() : "{}"});
  }
}

// None, unless the text is calls and nothing else.
std::vector<ToolCall> calls_in(std::string_view text, const std::set<std::string, std::less<>>& tools) try {
  std::vector<ToolCall> calls;
  for (text = without_indent(text); text.starts_with(kCall); text = without_indent(text)) {
    text.remove_prefix(kCall.size());
    const std::size_t end = std::min(text.find(kCalled), text.size());
    read_calls(text.substr(0, end), tools, calls);
    text.remove_prefix(std::min(end + kCalled.size(), text.size()));
  }
  if (!text.empty()) read_calls(text, tools, calls);
  return calls;
} catch (const std::invalid_argument&) {
  return {};
}

}  // namespace

void Splitter::push(std::string_view piece, bool last, MessageParts& parts) {
  if (tools_.empty()) {
    parts.content += piece;
    return;
  }
  held_ += piece;
  if (!in_calls_) {
    const std::string_view text = without_indent(held_);
    const std::size_t before = parts.content.size();
    in_calls_ = (!has_content_ && (text.starts_with('{') || text.starts_with('['))) ||
                pass_until(kCall, last, held_, parts.content);
    has_content_ |= parts.content.size() > before;
  }
  if (!in_calls_ || !last) return;
  parts.calls = calls_in(held_, tools_);
  if (parts.calls.empty()) parts.content += held_;
}

}  // namespace longreach::tools
