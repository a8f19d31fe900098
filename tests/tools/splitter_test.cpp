#include "tools/serve/splitter.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "engine/request.h"

namespace longreach::tools {
namespace {

constexpr std::string_view kAddSchema =
    R"({"properties": {"text": {"type": "string"}, "a": {"type": "integer"},
  "maybe": {"type": ["string", "null"]}, "size": {"anyOf": [{"type": "string"}, {"type": "array"}]},
  "pick": {"enum": ["1", "2"]}, "flag": {"type": "boolean"}, "odd": 5}})";

// With ^, $, @ and ~ for the markers.
std::string with_call_markers(std::string text) {
  std::ranges::replace(text, '^', kCallMarker);
  std::ranges::replace(text, '$', kCallEndMarker);
  std::ranges::replace(text, '@', kArgumentsMarker);
  std::ranges::replace(text, '~', kQuoteMarker);
  return text;
}

// Of a text in one piece. Every other split into two, and that into bytes, must give the same.
MessageParts split(std::string_view text, bool with_tools = true, bool calls_in_text = true) {
  Tools tools;
  if (with_tools) tools = {{"add", parameter_types_of(parse_json(kAddSchema))}, {"now", {}}};
  const auto in_pieces = [&](std::size_t first, std::size_t others) {
    Splitter splitter(tools, calls_in_text);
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

TEST(Splitter, FindsCallsAfterMarkers) {
  for (const char* text : {R"(Wait. ^[{"name": "add", "arguments": {"a": 1}}, {"name": "now"}])",
                           R"(Wait.^[{"name": "add", "arguments": {"a": 1}}]$ ^{"name": "now"}$)",
                           R"(Wait.^add@{"a": 1}^now~a1b2c3d4e@{})", "Wait.\n^call:add{a:1}$^call:now{}$",
                           "^<function=add><parameter=a>1</parameter></function>$Wait.^now@{}$"}) {
    for (const bool calls_in_text : {false, true}) {
      EXPECT_EQ(split(with_call_markers(text), true, calls_in_text),
                (MessageParts{"", "Wait.", {{"add", R"({"a":1})"}, {"now", "{}"}}}))
          << text;
    }
  }
}

TEST(Splitter, TakesNoTextForAMarker) {
  for (const char* text : {R"(<tool_call>{"name": "now"}</tool_call>)", R"({"name": "now"})"})
    EXPECT_EQ(split(text, true, false), (MessageParts{"", text}));
  for (const char* text : {"[TOOL_CALLS]now[ARGS]{}", "<|tool_call>call:now{}<tool_call|>"})
    EXPECT_EQ(split(text), (MessageParts{"", text}));
}

TEST(Splitter, GivesABrokenCallAsContentWithoutItsMarkers) {
  for (const char* text :
       {R"(A ^add@{"a": )", "^other@{}", "^now", "^now@[]", "^call:add{text:~cut", "^call:add{a:[1}}$",
        "^call:add{a:one}$", "^call:add{a:\"cut\\", "^now@{}$^", "A ~stray$ one@",
        "<tool_call><function=add><parameter=a>1", "<tool_call><function=add>1</function>"}) {
    const std::string marked = with_call_markers(text);
    EXPECT_EQ(split(marked), (MessageParts{"", without_markers(marked)})) << text;
  }
}

TEST(Splitter, ReadsGemmasValues) {
  const std::string text =
      "^call:add{text:~a \"b\",\n{c:\\n~, deep key:[1.5,-2,true,None,{~k:~:~~}],\"q\":\"}\\\"\"}$";
  EXPECT_THAT(
      split(with_call_markers(text)).calls,
      testing::ElementsAre(ToolCall{
          "add", R"({"text":"a \"b\",\n{c:\\n","deep key":[1.5,-2,true,null,{"k:":""}],"q":"}\""})"}));
}

TEST(Splitter, TypesXmlParametersByTheSchema) {
  using Row = std::array<std::string, 3>;
  for (const auto& [key, value, json] :
       std::vector<Row>{{"text", "7", R"("7")"},
                        {"text", "\n a</tool_call>\n", R"("\n a</tool_call>\n")"},
                        {"text", "", R"("")"},
                        {"a", " 7", "7"},
                        {"a", "seven", R"("seven")"},
                        {"maybe", "None", "null"},
                        {"maybe", "7", R"("7")"},
                        {"size", "[1, 2]", "[1,2]"},
                        {"size", "{}", R"("{}")"},
                        {"pick", "1", R"("1")"},
                        {"flag", "True", "true"},
                        {"odd", R"({"b": 1})", R"({"b":1})"},
                        {"unknown", R"("q")", R"("\"q\"")"}}) {
    const std::string text = fmt::format(
        "Wait.\n\n<tool_call>\n<function=add>\n<parameter={}>\n{}\n</parameter>\n</function>\n</tool_call>\n"
        "<tool_call>\n<function=now>\n</function>\n</tool_call>",
        key, value);
    EXPECT_EQ(split(text),
              (MessageParts{"", "Wait.", {{"add", fmt::format(R"({{"{}":{}}})", key, json)}, {"now", "{}"}}}))
        << text;
  }
}

TEST(Splitter, FindsTheTypesOfParametersWhereverTheyAreDeclared) {
  for (const char* schema :
       {R"({"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"zip": {"type": "string"}}}}})",
        R"({"anyOf": [{"properties": {"a": {}}}, {"allOf": [{"properties": {"zip": {"const": "7"}}}]}]})",
        R"({"additionalProperties": {"type": "string"}})",
        R"({"patternProperties": {"^z": {"enum": ["7"]}}})"}) {
    EXPECT_THAT(parse_calls("<tool_call><function=f><parameter=zip>7</parameter></function>",
                            {{"f", parameter_types_of(parse_json(schema))}})
                    .value_or(ParsedCalls())
                    .calls,
                testing::ElementsAre(ToolCall{"f", R"({"zip":"7"})"}))
        << schema;
  }
}

TEST(Splitter, KeepsEveryDigitOfAnInteger) {
  constexpr std::string_view kValue = "[18446744073709551617,{\"b\":-9223372036854775809},0.5]";
  for (const char* form :
       {R"(<tool_call>{"name": "add", "arguments": {"odd": %}}</tool_call>)", R"(^add@{"odd": %})",
        "^call:add{odd:%}$", "^<function=add><parameter=odd>%</parameter></function>$"}) {
    std::string text = with_call_markers(form);
    EXPECT_THAT(split(text.replace(text.find('%'), 1, kValue)).calls,
                testing::ElementsAre(ToolCall{"add", fmt::format(R"({{"odd":{}}})", kValue)}));
  }
  EXPECT_THAT(split(R"({"name": "add", "arguments": "{\"a\": 18446744073709551617}"})").calls,
              testing::ElementsAre(ToolCall{"add", R"({"a":18446744073709551617})"}));
}

// With a visit for each reference, this takes many minutes.
TEST(Splitter, VisitsEachSubschemaOnce) {
  JsonValue schema =
      parse_json(R"({"$defs": {"large": {}, "loop": {"type": "null", "$ref": "#/$defs/loop"}}})");
  schema["$defs"]["large"]["enum"] = std::vector<int>(100'000, 1);
  JsonValue choices(100, JsonValue{{"$ref", "#/$defs/large"}});
  choices.push_back({{"$ref", "#/$defs/loop"}});
  for (int i = 0; i < 1000; ++i) schema["properties"][std::to_string(i)]["anyOf"] = choices;
  EXPECT_EQ(parameter_types_of(schema).at("999"),
            parameter_types_of(parse_json(R"({"properties": {"a": {"type": ["number", "null"]}}})")).at("a"));
}

TEST(Splitter, BoundsTheNestingOfArguments) {
  const auto nested = [](std::size_t depth) {
    const std::string text = "^call:now{a:" + std::string(depth, '[') + std::string(depth, ']') + "}$";
    return parse_calls(with_call_markers(text), {{"now", {}}}).has_value();
  };
  EXPECT_TRUE(nested(63));
  EXPECT_FALSE(nested(64));
  EXPECT_FALSE(nested(100'000));
}

}  // namespace
}  // namespace longreach::tools
