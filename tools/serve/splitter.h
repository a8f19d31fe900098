#pragma once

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

// Tells a model's calls of tools from its content, as the text comes. How that is split changes nothing.
// Calls are <tool_call> blocks of JSON, or else JSON that is the whole of the content.
class Splitter {
 public:
  // The tools must outlive it.
  explicit Splitter(const std::set<std::string, std::less<>>& tools) : tools_(tools) {}

  // Adds to `parts` what is now certain. Calls come with the last piece; what only looked like one is
  // content.
  void push(std::string_view piece, bool last, MessageParts& parts);
  std::size_t held_bytes() const { return held_.capacity(); }

 private:
  const std::set<std::string, std::less<>>& tools_;
  bool in_calls_ = false;
  bool has_content_ = false;
  std::string held_;
};

}  // namespace longreach::tools
