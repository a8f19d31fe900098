#include "tools/serve/splitter.h"

#include <algorithm>
#include <optional>

#include "engine/serve/stop_strings.h"
#include "tools/serve/json_fields.h"

namespace longreach::tools {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kThink = "<think>";
constexpr std::string_view kThought = "</think>";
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

Splitter::Splitter(Reasoning reasoning, const std::set<std::string, std::less<>>& tools)
    : tools_(tools),
      state_(reasoning == Reasoning::kBegun      ? State::kReasoningStart
             : reasoning == Reasoning::kPossible ? State::kOpening
                                                 : State::kContent) {}

bool Splitter::open(bool last) {
  const std::string_view text = without_indent(held_);
  const bool thinks = text.starts_with(kThink);
  if (!thinks && !last && kThink.starts_with(text)) return false;
  if (thinks) held_ = std::string(text.substr(kThink.size()));
  state_ = thinks ? State::kReasoningStart : State::kContent;
  return true;
}

bool Splitter::skip_space(State next) {
  held_ = std::string(without_indent(held_));
  if (!held_.empty()) state_ = next;
  return !held_.empty();
}

// It holds back the space before the tag too.
bool Splitter::pass_until(std::string_view tag, bool last, std::string& text) {
  const std::size_t at = held_.find(tag);
  const bool found = at != std::string::npos;
  const std::string_view before =
      std::string_view(held_).substr(0, found ? at : held_.size() - serve::overlap_of(held_, tag));
  const std::size_t sure = last && !found ? held_.size() : before.find_last_not_of(kSpace) + 1;
  text.append(held_, 0, sure);
  held_.erase(0, sure);
  return found;
}

bool Splitter::step(bool last, MessageParts& parts) {
  switch (state_) {
    case State::kOpening:
      return open(last);
    case State::kReasoningStart:
      return skip_space(State::kReasoning);
    case State::kReasoning:
      if (!pass_until(kThought, last, parts.reasoning)) return false;
      held_.erase(0, held_.find(kThought) + kThought.size());
      state_ = State::kContentStart;
      return true;
    case State::kContentStart:
      return skip_space(State::kContent);
    case State::kContent: {
      if (tools_.empty()) {
        parts.content += std::exchange(held_, {});
        return false;
      }
      const std::string_view text = without_indent(held_);
      const std::size_t before = parts.content.size();
      const bool calls = (!has_content_ && (text.starts_with('{') || text.starts_with('['))) ||
                         pass_until(kCall, last, parts.content);
      has_content_ |= parts.content.size() > before;
      if (calls) state_ = State::kCalls;
      return calls;
    }
    case State::kCalls:
      if (last) parts.calls = calls_in(held_, tools_);
      if (last && parts.calls.empty()) parts.content += held_;
  }
  return false;
}

void Splitter::push(std::string_view piece, bool last, MessageParts& parts) {
  held_ += piece;
  while (step(last, parts)) {
  }
}

}  // namespace longreach::tools
