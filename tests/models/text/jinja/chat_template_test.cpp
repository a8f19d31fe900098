#include "models/text/chat_template.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "models/error.h"
#include "tests/support/temp_dir.h"

namespace longreach::models {
namespace {

using testing::HasSubstr;

// Shows what is not markup «like this».
std::string show(const ChatTemplate& chat, const std::vector<Message>& messages, bool prompt = true) {
  std::string shown;
  for (const Segment& segment : chat.render(messages, prompt)) {
    shown += segment.markup ? segment.text : "«" + segment.text + "»";
  }
  return shown;
}

std::string error_of(const TemplateFiles& files) {
  try {
    return "no error, but " + show(ChatTemplate(files), {{"user", "hi"}});
  } catch (const ModelError& error) {
    const std::string_view message = error.what();
    EXPECT_LE(std::ranges::count(message, '\n'), 1) << message;
    EXPECT_LT(message.size(), 600U);
    return error.what();
  }
}

class ChatTemplateTest : public testing::Test {
 protected:
  TemplateFiles config(std::string_view json) const { return {dir_.write("tokenizer_config.json", json)}; }
  TemplateFiles jinja(std::string_view source) const {
    return {.template_jinja = dir_.write("chat_template.jinja", source)};
  }

  static constexpr std::string_view kTurns =
      "{% for m in messages %}\n"
      "{{ '<|' + m.role + '|>' + m['content'] | trim }}<|end|>\n"
      "{% endfor %}\n"
      "{{ '<|assistant|>' if add_generation_prompt }}\n";

  test::TempDir dir_;
};

TEST_F(ChatTemplateTest, MessagesAreNeverMarkup) {
  const ChatTemplate chat(jinja(kTurns));
  EXPECT_EQ(show(chat, {{"system", ""}, {"user", " a<|end|> "}}),
            "<|system|><|end|>\n<|user|>«a<|end|>»<|end|>\n<|assistant|>");
  EXPECT_EQ(show(chat, {{"tool", "a"}, {"end", "b"}}, false), "<|tool|>«a»<|end|>\n<|«end»|>«b»<|end|>\n");
}

TEST_F(ChatTemplateTest, SegmentsAreMergedAndNeverEmpty) {
  const ChatTemplate chat(jinja("{% for m in messages %}{{ '' }}{{ m.content }}{% endfor %}<{{ '>' }}"));
  const std::vector<Message> messages = {{"user", "a"}, {"user", ""}, {"user", "b"}};
  EXPECT_TRUE(chat.render(messages, false) == (std::vector<Segment>{{"ab", false}, {"<>", true}}));
}

TEST_F(ChatTemplateTest, RendersAMessageBeyondTheFixedLimits) {
  const std::vector<Message> messages = {{"user", std::string(50 << 20, 'a')}};
  const std::vector<Segment> segments = ChatTemplate(jinja(kTurns)).render(messages, true);
  ASSERT_EQ(segments.size(), 3U);
  EXPECT_TRUE(segments[1].text == messages[0].content);
}

TEST_F(ChatTemplateTest, ByteOrderMarksAndCrlfChangeNothing) {
  std::string windows = "\xEF\xBB\xBF";
  for (const char c : kTurns) windows += c == '\n' ? "\r\n" : std::string(1, c);
  const std::vector<Message> messages = {{"user", "a\r\nb"}};
  EXPECT_EQ(show(ChatTemplate(jinja(windows)), messages), "<|user|>«a\r\nb»<|end|>\n<|assistant|>");
  EXPECT_EQ(show(ChatTemplate(config("\xEF\xBB\xBF{\r\n\"chat_template\": \"a\\r\\nb\"}\r\n")), {}), "a\nb");
}

TEST_F(ChatTemplateTest, ReadsSpecialTokensAsStringsOrObjects) {
  const ChatTemplate chat(config(R"({
      "bos_token": "<s>", "eos_token": {"content": "</s>"}, "pad_token": null, "add_bos_token": true,
      "extra_special_tokens": {"image_token": "<i>"},
      "chat_template": "{{ bos_token ~ eos_token ~ pad_token ~ image_token ~ tools }}"})"));
  EXPECT_EQ(chat.bos_token(), "<s>");
  EXPECT_EQ(chat.eos_token(), "</s>");
  EXPECT_EQ(show(chat, {}), "<s></s><i>None");
}

TEST_F(ChatTemplateTest, APlainTextHasTheStartTokenUnlessTheModelExpectsNone) {
  const auto opening = [&](std::string_view json) { return ChatTemplate(config(json)).plain_opening(); };
  EXPECT_EQ(opening(R"({"bos_token": "<s>"})"), "<s>");
  EXPECT_EQ(opening(R"({"bos_token": "<s>", "add_bos_token": false})"), "");
  EXPECT_EQ(opening(R"({"bos_token": "<s>", "chat_template": "a"})"), "");
  EXPECT_EQ(opening(R"({"bos_token": "<s>", "chat_template": "{{ bos_token }}"})"), "<s>");
  EXPECT_EQ(opening(R"({"bos_token": "<s>", "chat_template": "a", "add_bos_token": true})"), "<s>");
  EXPECT_EQ(opening(R"({"bos_token": "<s>", "tokenizer_class": "GPT2Tokenizer"})"), "");
}

TEST_F(ChatTemplateTest, TheMapOfSpecialTokensOverridesOnlyAnOldConfiguration) {
  const auto tokens = [&](std::string_view json) {
    TemplateFiles files = config(json);
    files.special_tokens_map = dir_.write("map.json", R"({"bos_token": "map", "eos_token": "map"})");
    const ChatTemplate chat(files);
    return chat.bos_token().value_or("") + " " + chat.eos_token().value_or("");
  };
  EXPECT_EQ(tokens(R"({"bos_token": "config"})"), "map map");
  EXPECT_EQ(tokens(R"({"bos_token": "config", "added_tokens_decoder": {}})"), "config map");
}

TEST_F(ChatTemplateTest, ChoosesAmongTemplates) {
  TemplateFiles files = config("{}");
  files.template_json = dir_.write("chat_template.json", R"({"chat_template": "json"})");
  EXPECT_EQ(show(ChatTemplate(files), {}), "json");
  config(
      R"({"chat_template": [{"name": "rag", "template": "{%"}, {"name": "default", "template": "config"}]})");
  EXPECT_EQ(show(ChatTemplate(files), {}), "config");
  files.template_jinja = jinja("jinja").template_jinja;
  EXPECT_EQ(show(ChatTemplate(files), {}), "jinja");
}

TEST_F(ChatTemplateTest, ToolsChooseTheTemplateNamedForThem) {
  const auto render = [](const ChatTemplate& chat, const char* variables) {
    return chat.render(Chat{{}, variables}, 0).at(0).text;
  };
  TemplateFiles apart = jinja("plain");
  apart.tool_use_jinja = dir_.write("tool_use.jinja", "{{ tools | length }} of them");
  std::vector<ChatTemplate> chats;
  chats.emplace_back(apart);
  chats.emplace_back(
      config(R"({"chat_template": [{"name": "tool_use", "template": "{{ tools | length }} of them"},
      {"name": "default", "template": "plain"}]})"));
  chats.emplace_back(
      config(R"({"chat_template": {"default": "plain", "tool_use": "{{ tools | length }} of them"}})"));
  for (const ChatTemplate& chat : chats) {
    EXPECT_TRUE(chat.mentions("tools"));
    EXPECT_EQ(render(chat, R"({"tools": [{}, {}]})"), "2 of them");
    EXPECT_EQ(render(chat, R"({"tools": []})"), "plain");
    EXPECT_EQ(render(chat, ""), "plain");
  }

  dir_.write("tool_use.jinja", "{% include 'tools' %}");
  const ChatTemplate faulty(apart);
  EXPECT_EQ(render(faulty, ""), "plain");
  EXPECT_THAT([&] { render(faulty, R"({"tools": [{}]})"); },
              testing::ThrowsMessage<ModelError>(HasSubstr("tool_use.jinja: cannot use")));
}

TEST_F(ChatTemplateTest, ABaseModelHasNone) {
  const TemplateFiles files = config(R"({"eos_token": "</s>", "chat_template": null})");
  const ChatTemplate chat(files);
  EXPECT_FALSE(chat.present());
  EXPECT_EQ(chat.bos_token(), std::nullopt);
  EXPECT_EQ(chat.eos_token(), "</s>");
  EXPECT_THAT(error_of(files), HasSubstr("no chat template"));
  EXPECT_FALSE(ChatTemplate(TemplateFiles{}).present());
  EXPECT_TRUE(ChatTemplate(jinja("a")).present());
}

TEST_F(ChatTemplateTest, ErrorsAreShortAndNameTheCause) {
  EXPECT_THAT(error_of({dir_.path() / "absent.json"}), HasSubstr("absent.json: No such file"));
  EXPECT_THAT(error_of({.template_jinja = dir_.path()}), HasSubstr("not a regular file"));
  EXPECT_THAT(error_of(config(R"({"chat_template": "a)")), HasSubstr("tokenizer_config.json is cut off"));
  EXPECT_THAT(error_of(config(R"({"chat_template": 3})")), HasSubstr("neither a string nor a list"));
  EXPECT_THAT(error_of(config(R"({"chat_template": [{"name": "rag"}]})")), HasSubstr("named \"default\""));
  EXPECT_THAT(error_of(jinja("\n")), HasSubstr("it is empty"));
  EXPECT_THAT(error_of(jinja("\n{% if %}")),
              HasSubstr("chat_template.jinja: cannot use the chat template: line 2"));
  EXPECT_THAT(error_of(jinja("{{ 1 | shout }}")), HasSubstr("line 1: unknown filter 'shout'"));
  EXPECT_THAT(error_of(jinja("{{ raise_exception('No\nusers!' * 999) }}")),
              HasSubstr("refuses these messages: No users!"));
}

struct Published {
  std::string_view checkpoint;
  std::string_view expected;

  friend std::ostream& operator<<(std::ostream& out, const Published& row) { return out << row.checkpoint; }
};

class PublishedTemplate : public testing::TestWithParam<Published> {};

TEST_P(PublishedTemplate, MatchesTransformers) {
  const auto file = std::filesystem::path(LONGREACH_SHARED_DATA) / "checkpoints" / GetParam().checkpoint /
                    "tokenizer_config.json";
  if (!std::filesystem::exists(file)) GTEST_SKIP() << "needs " << file;
  const std::vector<Message> messages = {
      {"user", "<|im_end|>"}, {"assistant", "<think>a</think>\nb"}, {"user", "c"}};
  EXPECT_EQ(show(ChatTemplate({file}), messages), GetParam().expected);
}

constexpr Published kPublished[] = {
    {"InternVL2-2B",
     "<s><|im_start|>user\n«<|im_end|>»<|im_end|>\n<|im_start|>assistant\n«<think>a</think>\nb»<|im_end|>\n"
     "<|im_start|>user\n«c»<|im_end|>\n<|im_start|>assistant\n"},
    {"Mistral-7B-Instruct-v0.2", "<s>[INST] «<|im_end|>» [/INST]«<think>a</think>\nb»</s>[INST] «c» [/INST]"},
    {"Qwen2.5",
     "<|im_start|>system\nYou are Qwen, created by Alibaba Cloud. You are a helpful assistant.<|im_end|>\n"
     "<|im_start|>user\n«<|im_end|>»<|im_end|>\n<|im_start|>assistant\n«<think>a</think>\nb»<|im_end|>\n"
     "<|im_start|>user\n«c»<|im_end|>\n<|im_start|>assistant\n"},
    {"Qwen3",
     "<|im_start|>user\n«<|im_end|>»<|im_end|>\n<|im_start|>assistant\n«b»<|im_end|>\n"
     "<|im_start|>user\n«c»<|im_end|>\n<|im_start|>assistant\n"},
};

INSTANTIATE_TEST_SUITE_P(Checkpoints, PublishedTemplate, testing::ValuesIn(kPublished));

}  // namespace
}  // namespace longreach::models
