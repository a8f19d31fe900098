#include "tools/serve/splitter.h"

#include <gmock/gmock.h>

namespace longreach::tools {
namespace {

using enum Splitter::Reasoning;

// Of a text in one piece. Every other split into two, and that into bytes, must give the same.
MessageParts split(std::string_view text, Splitter::Reasoning reasoning, bool with_tools = true) {
  std::set<std::string, std::less<>> tools;
  if (with_tools) tools = {"add", "now"};
  const auto in_pieces = [&](std::size_t first, std::size_t others) {
    Splitter splitter(reasoning, tools);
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

TEST(Splitter, KeepsReasoningApart) {
  EXPECT_EQ(split("\n<think>\nHm, a </b>.\n</think>\n\nYes. ", kPossible),
            (MessageParts{"Hm, a </b>.", "Yes. "}));
  EXPECT_EQ(split("Hm.</think>Yes", kBegun, false), (MessageParts{"Hm.", "Yes"}));
  EXPECT_EQ(split("<think>Cut </thi", kPossible), (MessageParts{"Cut </thi", ""}));
  for (const char* text : {" <thin", "Use <think> tags", ""}) EXPECT_EQ(split(text, kPossible).content, text);
  EXPECT_EQ(split("<think>a</think>", kNever).content, "<think>a</think>");
}

TEST(Splitter, FindsCallsInEachForm) {
  const ToolCall add{"add", R"({"b":2,"a":1})"};
  EXPECT_EQ(
      split(
          R"(Wait. <tool_call>{"name": "add", "arguments": {"b": 2, "a": 1}}</tool_call> <tool_call>{"name": "now"})",
          kNever),
      (MessageParts{"", "Wait.", {add, {"now", "{}"}}}));
  EXPECT_EQ(split(R"( {"name": "add", "parameters": {"b": 2, "a": 1}})", kPossible),
            (MessageParts{"", "", {add}}));
  EXPECT_EQ(split(R"([{"name": "add", "arguments": "{\"b\": 2, \"a\": 1}"}])", kNever),
            (MessageParts{"", "", {add}}));
}

TEST(Splitter, LosesNothingThatOnlyLooksLikeACall) {
  for (const char* text :
       {R"(A <tool_call>{"name": "add", "argu)", R"({"name": "Ann"})", "[1] says so", "[]",
        R"(See {"name": "now"})", R"(<tool_call>{"name": "now"}</tool_call> Done.)", "a <tool_"})
    EXPECT_EQ(split(text, kNever), (MessageParts{"", text}));
  EXPECT_TRUE(split(R"({"name": "now"})", kNever, false).calls.empty());
}

}  // namespace
}  // namespace longreach::tools
