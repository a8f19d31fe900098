#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace longreach::tools {

struct ToolCall {
  std::string name;
  std::string arguments;  // A JSON object.

  bool operator==(const ToolCall&) const = default;
};

struct MessageParts {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;

  bool operator==(const MessageParts&) const = default;
};

// Tells a model's reasoning and its calls of tools from its content, as the text comes. How that is split
// changes nothing. Calls are <tool_call> blocks of JSON, or else JSON that is the whole of the content.
class Splitter {
 public:
  enum class Reasoning : std::uint8_t { kNever, kPossible, kBegun };

  // The tools must outlive it.
  Splitter(Reasoning reasoning, const std::set<std::string, std::less<>>& tools);

  // Adds to `parts` what is now certain. Calls come with the last piece; what only looked like one is
  // content.
  void push(std::string_view piece, bool last, MessageParts& parts);
  std::size_t held_bytes() const { return held_.capacity(); }

 private:
  enum class State : std::uint8_t { kOpening, kReasoningStart, kReasoning, kContentStart, kContent, kCalls };

  // Each returns whether it has led to another state.
  bool open(bool last);
  bool skip_space(State next);
  bool pass_until(std::string_view tag, bool last, std::string& text);
  bool step(bool last, MessageParts& parts);

  const std::set<std::string, std::less<>>& tools_;
  State state_;
  bool has_content_ = false;
  std::string held_;
};

}  // namespace longreach::tools
