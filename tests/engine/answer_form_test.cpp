#include "engine/prompt/answer_form.h"

#include <gmock/gmock.h>

#include <fstream>

#include "engine/prompt/chat_format.h"
#include "engine/scheduler/generation.h"
#include "tests/engine/tiny_model.h"

namespace longreach {
namespace {

using Sorted = std::pair<std::string, std::string>;  // The reasoning and the text.

// Each of these characters stands for the marker below it.
constexpr std::string_view kStandIns = "()S#M;^$@";
constexpr char kStoodFor[] = {kThinkMarker,   kThinkEndMarker, kHeaderMarker,  kChannelMarker,  kBodyMarker,
                              kBodyEndMarker, kCallMarker,     kCallEndMarker, kArgumentsMarker};

// Every split into two pieces must give the same.
Sorted sort_channels(ReasoningSyntax syntax, std::string text, Reasoning start = Reasoning::kPossible,
                     bool takes_calls = true) {
  for (std::size_t i = 0; i < kStandIns.size(); ++i) std::ranges::replace(text, kStandIns[i], kStoodFor[i]);
  const auto cut_at = [&](std::size_t at) {
    ChannelParser parser(syntax, start, takes_calls);
    Update update;
    parser.push(text.substr(0, at), false, update);
    parser.push(text.substr(at), true, update);
    for (std::size_t i = 0; i < kStandIns.size(); ++i)
      std::ranges::replace(update.text, kStoodFor[i], kStandIns[i]);
    return Sorted(update.reasoning, update.text);
  };
  for (std::size_t at = 1; at <= text.size(); ++at) EXPECT_EQ(cut_at(at), cut_at(0)) << at;
  return cut_at(0);
}

TEST(ChannelParser, SortsHarmonysMessages) {
  const auto harmony = [](const auto&... more) { return sort_channels(ReasoningSyntax::kHarmony, more...); };
  EXPECT_EQ(harmony("#analysisM Hm, a.\n;Sassistant#finalMYes. "), Sorted("Hm, a.", "Yes. "));
  EXPECT_EQ(harmony("#analysisMa;Sassistant#commentaryMb;Sassistant#analysisMc;#final jsonMd"),
            Sorted("a\n\nc", "b\n\nd"));
  EXPECT_EQ(harmony("#commentary to=functions.add  jsonM{} "), Sorted("", "^add@{} "));
  EXPECT_EQ(harmony(" to=functions.add#analysis jsonM{};Sassistant#commentary to=nowM{}"),
            Sorted("", "^add@{}$^now@{}"));
  EXPECT_EQ(harmony("#analysis to=python codeM1+1"), Sorted("1+1", ""));
  EXPECT_EQ(harmony("#commentary to=functions.addM{}", Reasoning::kPossible, false), Sorted("{}", ""));
  EXPECT_EQ(harmony("Yes;Sassistant#analysisMHm", Reasoning::kOver), Sorted("Hm", "Yes"));
  EXPECT_EQ(harmony("Hm#finalMYes", Reasoning::kBegun), Sorted("Hm", "Yes"));
  for (const char* cut : {"#ana", " to=functions.a", "#analysisM;Sassist"})
    EXPECT_EQ(harmony(cut), Sorted()) << cut;
  for (const std::string& bare : {std::string("Yes"), std::string(300, 'a')})
    EXPECT_EQ(harmony(bare), Sorted("", bare));
}

TEST(ChannelParser, SortsBlocksOfReasoning) {
  using enum ReasoningSyntax;
  EXPECT_EQ(sort_channels(kThoughtChannel, "(thought\nHm, a.\n)\nYes."), Sorted("Hm, a.", "Yes."));
  EXPECT_EQ(sort_channels(kThoughtChannel, "(thought\n)Yes."), Sorted("", "Yes."));
  EXPECT_EQ(sort_channels(kThoughtChannel, "(though it is)Yes."), Sorted("though it is", "Yes."));
  EXPECT_EQ(sort_channels(kThoughtChannel, "(thought\nHm^call:now{}$"), Sorted("Hm", "^call:now{}$"));
  EXPECT_EQ(sort_channels(kThinkBrackets, "(thought, cut "), Sorted("thought, cut", ""));
  EXPECT_EQ(sort_channels(kThinkBrackets, " Hm)Yes^now@{}", Reasoning::kBegun), Sorted("Hm", "Yes^now@{}"));
  EXPECT_EQ(sort_channels(kThinkBrackets, " No) way"), Sorted("", " No way"));
}

// Its config names the last of the added tokens as the end.
class ModelWithForm {
 public:
  ModelWithForm(const std::string& chat_template, const test::TestTokenizer& tokenizer)
      : weights_({.layers = 1, .words = spare_words(tokenizer.added.size() - 2)}) {
    std::ofstream(weights_.path() / "tokenizer.json") << tokenizer.json();
    std::ofstream(weights_.path() / "chat_template.jinja") << chat_template;
    model_.emplace(weights_.path());
  }

  const Model::Impl& operator*() const { return model_->impl(); }

  // All that it gives, up to its finish, if it is made to say these segments.
  Update say(const Segments& segments, const EngineRequest& request) const {
    Generation generation(**this, request);
    Update all;
    for (const Token token : (**this).tokenizer.encode(segments).tokens) {
      std::vector<float> logits((**this).config.vocabulary);
      logits[token] = 1;
      const Update update = generation.pick(logits);
      all.reasoning += update.reasoning;
      all.text += update.text;
      if ((all.finish = update.finish)) break;
    }
    return all;
  }

 private:
  // They only give the weights rows for as many more tokens.
  static std::vector<std::string> spare_words(std::size_t count) {
    std::vector<std::string> words;
    while (words.size() < count) words.push_back(fmt::format("w{}", words.size()));
    return words;
  }

  test::TinyModel weights_;
  std::optional<Model> model_;
};

TEST(AnswerForm, HarmonyGoesOnAfterAMessageAndTakesNoTextForAToken) {
  const ModelWithForm model("<|channel|><|message|>", {.added = {{"<|start|>"},
                                                                 {"<|channel|>", R"("special": false)"},
                                                                 {"<|message|>"},
                                                                 {"<|return|>"},
                                                                 {"<|call|>"},
                                                                 {"<|end|>"}}});
  const Segments answer{
      {"<|channel|>analysis<|message|>final<|end|><|start|>assistant<|channel|>final<|message|>", true},
      {"<|channel|><|return|>"},
      {"<|return|>More", true}};
  const Update said =
      model.say(answer, {.params = {.stops = {"final", "assistant"}}, .reasoning = Reasoning::kPossible});
  EXPECT_EQ(Sorted(said.reasoning, said.text), Sorted("final", "<|channel|><|return|>"));
  EXPECT_EQ(said.finish, Finish::kStop);
  EXPECT_EQ(model.say({{"<|channel|>final<|message|>Hi<|call|>More", true}}, {.continues_text = true}).text,
            "<|channel|>finalHi");
}

TEST(AnswerForm, MarksCallsOnlyOnRequestAndEndsATurnAsTheTemplateDoes) {
  const ModelWithForm model("{% for m in messages %}{{ m.content }} <|eot|>\n{% endfor %}",
                            {.added = {{"<|tool_call|>", R"("special": false)"}, {"<|eot|>"}, {"<|eos|>"}}});
  const Segments answer{{"A<|tool_call|>[]<|eot|>More", true}};
  EXPECT_EQ(model.say(answer, {}).text, "A[]");
  EXPECT_EQ(model.say(answer, {.params = {.mark_calls = true}}).text, std::string("A") + kCallMarker + "[]");
}

TEST(AnswerForm, TagsThatAreControlTokensCountOnlyAsTokens) {
  const ModelWithForm model("<think>", {.added = {{"<think>"}, {"</think>"}, {"<tool_call>"}, {"<|eos|>"}}});
  const Update said = model.say({{"<think>", true}, {"a</think>b"}, {"</think>c<|eos|>", true}},
                                {.reasoning = Reasoning::kPossible});
  EXPECT_EQ(Sorted(said.reasoning, said.text), Sorted("a</think>b", "c"));
  EXPECT_FALSE(answer_form_of(*model).tools.calls_in_text);
}

std::string text_of_segments(const Segments& segments) {
  std::string text;
  for (const models::Segment& segment : segments) text += segment.text;
  return text;
}

std::optional<models::ChatTemplate> published_template(std::string_view checkpoint) {
  const auto file =
      std::filesystem::path(LONGREACH_SHARED_DATA) / "checkpoints" / checkpoint / "chat_template.jinja";
  if (!std::filesystem::exists(file)) return std::nullopt;
  return models::ChatTemplate({.template_jinja = file},
                              {.tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}}});
}

TEST(PublishedForms, FramesAndJointsMakeTheWholePrompt) {
  using Row = std::array<std::string, 4>;  // The prompt's end without reasoning and with it, and a turn's.
  for (const auto& [name, off, on, end] : std::vector<Row>{
           {"Qwen3-30B-A3B", "</think>\n\n", "assistant\n", "<|im_end|>\n"},
           {"Qwen3.5-0.8B", "</think>\n\n", "<think>\n", "<|im_end|>\n"},
           {"Qwen3.6-27B", "</think>\n\n", "<think>\n", "<|im_end|>\n"},
           {"gemma-3-4b-it", "model\n", "model\n", "<end_of_turn>\n"},
           {"gemma-4-E2B-it", "model\n", "model\n", "<turn|>\n"},
           {"gemma-4-31B-it", "<channel|>", "model\n", "<turn|>\n"},
           {"gpt-oss-20b", "assistant<|channel|>final<|message|>", "<|start|>assistant", "<|return|>"},
           {"Ministral-3-14B-Reasoning-2512", "[/INST][THINK][/THINK]", "[/INST][THINK]", "</s>"},
           {"Phi-3-mini-4k-instruct", "<|assistant|>\n", "<|assistant|>\n", "<|end|>\n</s>"},
           {"Phi-4-mini-instruct", "<|assistant|>", "<|assistant|>", "<|end|></s>"},
           {"granite-3.1-moe", "<|end_of_role|>", "<|end_of_role|>", "<|end_of_text|>\n"}}) {
    SCOPED_TRACE(name);
    const auto layout = published_template(name);
    if (!layout) GTEST_SKIP() << "needs the template of " << name;
    EXPECT_EQ(layout->end_of_turn(), end);
    for (const bool think : {false, true}) {
      const Frame frame = frame_of(*layout, "Be brief.", kFixedDate, think);
      const Joints joints = joints_of(*layout, think);
      const Chat chat{{{"system", "Be brief."}, {"user", "a"}, {"assistant", "b"}, {"user", "c"}}, "", think};
      const std::string whole = text_of_segments(render_chat(*layout, chat, kFixedDate));
      EXPECT_EQ(text_of_segments(frame.opening) + "a" + text_of_segments(joints.to_answer) + "b" +
                    text_of_segments(joints.to_user) + "c" + text_of_segments(frame.closing),
                whole);
      EXPECT_THAT(whole, testing::EndsWith(think ? on : off));
    }
  }
}

TEST(PublishedForms, APromptWithToolsEndsWhereACallCanFollow) {
  const auto harmony = published_template("gpt-oss-20b");
  const auto gemma = published_template("gemma-4-E2B-it");
  if (!harmony || !gemma) GTEST_SKIP() << "needs the templates of gpt-oss and Gemma 4";
  const Chat chat{
      {{"user", "a"},
       {"assistant", "Wait.", R"({"tool_calls": [{"function": {"name": "now", "arguments": {}}}]})"},
       {"tool", "b"}},
      R"({"tools": [{"function": {"name": "now", "description": ""}}]})",
      false};
  EXPECT_THAT(text_of_segments(render_chat(*harmony, chat, kFixedDate)),
              testing::EndsWith("<|channel|>analysis<|message|><|end|><|start|>assistant"));
  EXPECT_THAT(text_of_segments(render_chat(*gemma, chat, kFixedDate)),
              testing::EndsWith("Wait.<turn|>\n<|turn>model\n"));
}

}  // namespace
}  // namespace longreach
