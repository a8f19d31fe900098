#include "tools/serve/splitter.h"

#include <gmock/gmock.h>

namespace longreach::tools {
namespace {

// Of a text in one piece. Every other split into two, and that into bytes, must give the same.
MessageParts split(std::string_view text, bool with_tools = true) {
  std::set<std::string, std::less<>> tools;
  if (with_tools) tools = {"add", "now"};
  const auto in_pieces = [&](std::size_t first, std::size_t others) {
    Splitter splitter(tools);
    MessageParts parts;
    for (std::size_t at = 0, size = first; at < text.size(); at += std::exchange(size, others))
      splitter.push(text.substr(at, size), false, parts);
    splitter.push("", true, parts);
    return parts;
  };
  MessageParts whole = in_pieces(1, 1);
  for (std::size_t first = 1; first <= text.size(); ++first)
    EXPECT_EQ(in_pieces(first, text.size()), whole) << first;
  return whole;
}

TEST(Splitter, FindsCallsInEachForm) {
  const ToolCall add{"add", R"({"b":2,"a":1})"};
  EXPECT_EQ(
      split(
          R"(Wait. <tool_call>{"name": "add", "arguments": {"b": 2, "a": 1}}</tool_call> <tool_call>{"name": "now"})"),
      (MessageParts{"", "Wait.", {add, {"now", "{}"}}}));
  EXPECT_EQ(split(R"( {"name": "add", "parameters": {"b": 2, "a": 1}})"), (MessageParts{"", "", {add}}));
  EXPECT_EQ(split(R"([{"name": "add", "arguments": "{\"b\": 2, \"a\": 1}"}])"),
            (MessageParts{"", "", {add}}));
}

TEST(Splitter, LosesNothingThatOnlyLooksLikeACall) {
  for (const char* text :
       {R"(A <tool_call>{"name": "add", "argu)", R"({"name": "Ann"})", "[1] says so", "[]",
        R"(See {"name": "now"})", R"(<tool_call>{"name": "now"}</tool_call> Done.)", "a <tool_"})
    EXPECT_EQ(split(text), (MessageParts{"", text}));
  EXPECT_TRUE(split(R"({"name": "now"})", false).calls.empty());
}

}  // namespace
}  // namespace longreach::tools
