#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/serve/tool_calls.h"

namespace longreach::tools {

struct MessageParts {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;

  bool operator==(const MessageParts&) const = default;
};

// Tells a model's calls of tools from its content, as the text comes. How that is split changes nothing.
// Calls start at kCallMarker. With `calls_in_text` they also start at <tool_call>, or are JSON that is the
// whole of the content.
class Splitter {
 public:
  // The tools must outlive it.
  Splitter(const Tools& tools, bool calls_in_text) : tools_(tools), calls_in_text_(calls_in_text) {}

  // Adds to `parts` what is now certain. Calls come with the last piece; what only looked like one is
  // content, which never has a marker.
  void push(std::string_view piece, bool last, MessageParts& parts);
  std::size_t held_bytes() const { return held_.capacity(); }

 private:
  // Passes on what is sure to come before any call, and returns whether one has started.
  bool pass_content(bool last, std::string& content);

  const Tools& tools_;
  bool calls_in_text_;
  bool in_calls_ = false;
  bool has_content_ = false;
  std::string held_;
};

}  // namespace longreach::tools
