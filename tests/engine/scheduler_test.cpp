#include "engine/scheduler/scheduler.h"

#include <gmock/gmock.h>

#include <latch>

#include "engine/api/generate.h"
#include "tests/engine/tiny_model.h"

// On synthetic weights, whose tokens are bytes.
namespace longreach {
namespace {

using enum Reasoning;

// Its scan lasts until it is let go.
class SlowSearch final : public Search {
 public:
  explicit SlowSearch(std::latch& go) : go_(go) {}

  Next next() const override { return scanned_ ? Next::kDone : Next::kScan; }
  void scan() override {
    go_.wait();
    scanned_ = true;
  }
  void advance(const Observer& /*observer*/) override {}
  Context::Chunk chunk() override { return {}; }
  const Findings& findings() const override { return findings_; }
  Verdict check(std::string_view /*answer*/, std::span<const float> /*odds*/) const override {
    return {0.25, true};
  }

 private:
  std::latch& go_;
  bool scanned_ = false;
  Findings findings_;
};

struct SlowIndex final : Index {
  void update(std::int64_t /*unchanged_bytes*/) override {}
  std::vector<storage::RowsShape> stored_rows(std::int64_t /*prefilled*/) const override { return {}; }
  std::int64_t unembedded_bytes() const override { return 0; }
  void embed_some() override {}
  std::unique_ptr<Search> search(const Query& /*query*/, const Retrieval& /*retrieval*/,
                                 const Context& /*text*/, const Observer& /*observer*/) override {
    return std::make_unique<SlowSearch>(go);
  }

  std::latch go{1};
};

TEST(Scheduler, ASearchHoldsUpNoOtherAnswer) {
  const test::TinyModel model({.layers = 1});
  EngineOptions options = model.options();
  options.batch = 2;
  Engine engine(*model, options, 1000);
  const auto index = std::make_shared<SlowIndex>();
  SchedulerDependencies shared{engine, true};
  Scheduler scheduler(shared, {2, 0, 4});
  const auto submit = [&](std::optional<Retrieval> retrieval) {
    EngineRequest request{.params = {.sampling = {.max_tokens = 20, .endless = true}},
                          .suffix = {1, 2, 3},
                          .query = Query(),
                          .retrieval = retrieval,
                          .index = index};
    request.reserve((*model).impl());
    auto output = std::make_shared<OutputQueue>(1);
    std::list<RequestState> one;
    one.emplace_back(shared, std::move(request), 0, output);
    scheduler.add(one);
    return output;
  };
  const auto searching = submit(Retrieval{Retrieval::Use::kFocus});
  const auto other = submit(std::nullopt);
  for (int step = 0; step < 21; ++step) scheduler.step();
  EXPECT_EQ(other->open_choices(), 0);
  EXPECT_EQ(searching->usage().generated_tokens, 0);

  index->go.count_down();
  while (scheduler.step()) {
  }
  const Update last = searching->collect({}).back();
  EXPECT_EQ(std::tuple(last.finish, last.support, last.doubtful), std::tuple(Finish::kLength, 0.25, true));
}

TEST(Scheduler, PlainPromptsGetTheSameAnswersInAnyBatch) {
  const test::TinyModel model({.layers = 2});
  const auto texts = [&](std::int64_t batch) {
    EngineOptions options = model.options();
    options.batch = batch;
    options.batch_tokens = 512;
    Engine engine(*model, options, 512);
    Answers answers(std::make_unique<Answers::Impl>(make_runner(engine), 7, [&](std::size_t i) {
      return OfflineRequest{plain_request((*model).impl(), {}, test::random_tokens(230 + 5 * i, i), 20)};
    }));
    std::vector<std::string> all(7);
    for (std::string& text : all) text = answers.next([](std::string_view) {}).text;
    return all;
  };
  const std::vector<std::string> alone = texts(1);
  EXPECT_NE(alone.front(), alone.back());
  EXPECT_EQ(texts(3), alone);
}

TEST(Scheduler, AFailureWaitsForTheAnswersBeforeIt) {
  const test::TinyModel model({.layers = 1});
  EngineOptions options = model.options();
  options.batch = 2;
  options.batch_tokens = 512;
  Engine engine(*model, options, 512);
  Answers answers(std::make_unique<Answers::Impl>(make_runner(engine), 2, [&](std::size_t i) {
    return OfflineRequest{plain_request((*model).impl(), {}, {i == 0 ? 1 : 9999}, 20)};
  }));
  EXPECT_EQ(answers.next([](std::string_view) {}).generated_tokens, 20);
  EXPECT_THAT([&] { answers.next([](std::string_view) {}); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("9999")));
}

// The reasoning and the answer. Every split into two pieces, and that into bytes, must give the same.
std::pair<std::string, std::string> parse(std::string_view text, Reasoning start) {
  const auto in_pieces = [&](std::size_t first, std::size_t others) {
    ReasoningParser parser(start);
    Update update;
    for (std::size_t at = 0, size = first; at < text.size(); at += std::exchange(size, others))
      parser.push(text.substr(at, size), false, update);
    parser.push("", true, update);
    return std::pair(update.reasoning, update.text);
  };
  auto parts = in_pieces(1, 1);
  for (std::size_t first = 1; first <= text.size(); ++first)
    EXPECT_EQ(in_pieces(first, text.size()), parts) << first;
  return parts;
}

TEST(ReasoningParser, KeepsReasoningOutOfTheAnswer) {
  using testing::Pair;
  EXPECT_THAT(parse("\n<think>\nHm, a </b>.\n</think>\n\nYes. ", kPossible), Pair("Hm, a </b>.", "Yes. "));
  EXPECT_THAT(parse("\nHm.</think>Yes", kBegun), Pair("Hm.", "Yes"));
  EXPECT_THAT(parse("<think>Cut </thi", kPossible), Pair("Cut </thi", ""));
  EXPECT_THAT(parse("<think>Hm.</think> <response> Yes.\n</response>", kPossible), Pair("Hm.", "Yes."));
  EXPECT_THAT(parse("Hm.</think>\n<answer>7</answer>", kBegun), Pair("Hm.", "7"));
  EXPECT_THAT(parse("Hm.</think><resp", kBegun), Pair("Hm.", "<resp"));
  for (const char* text : {" <thin", "Use <think> tags", "<response>a</response>", ""})
    EXPECT_THAT(parse(text, kPossible), Pair("", text));
  EXPECT_THAT(parse("<think>a</think>", kNever), Pair("", "<think>a</think>"));
}

TEST(StopStrings, CutAtTheSamePlaceForEverySplit) {
  const std::vector<std::string> stops = {"abcd", "bc", "aab!"};
  for (const auto& [text, expected] :
       {std::pair<std::string, std::string>{"xaabcdy", "xaa"}, {"aaab!z", "a"}, {"xabaab", "xabaab"}}) {
    for (unsigned cuts = 0; cuts < 1U << text.size(); ++cuts) {
      StopStrings cutter(stops);
      std::string shown;
      std::string piece;
      for (std::size_t i = 0; i < text.size(); ++i) {
        piece += text[i];
        if ((cuts >> i & 1) != 0 || i + 1 == text.size()) shown += cutter.push(std::exchange(piece, {}));
      }
      EXPECT_EQ(shown + cutter.finish(), expected) << cuts;
    }
  }
}

TEST(Penalties, CountPresenceOnceAndFrequencyEachTime) {
  const auto picks = [](const SamplingOptions& options) {
    Sampler sampler(options);
    std::string text;
    while (text.size() < 6) text += static_cast<char>('a' + sampler.pick(std::vector<float>{2.5F, 0.75F, 0}));
    return text;
  };
  EXPECT_EQ(picks({.presence_penalty = 2}), "abaaaa");
  EXPECT_EQ(picks({.frequency_penalty = 1}), "aabacb");
  EXPECT_EQ(picks({.bias = {{2, 3.0F}}}), "cccccc");
}

TEST(Generation, TheCallersStopTokensEndEvenAnEndlessAnswer) {
  const test::TinyModel model({.layers = 1});
  const Model::Impl& impl = (*model).impl();
  const auto ends = [&](Token token, const SamplingOptions& sampling) {
    std::vector<float> logits(test::TinyModel::kVocabulary);
    logits[token] = 1;
    const EngineRequest request{.params = {.sampling = sampling}};
    const Update update = Generation(impl, request).pick(logits);
    return update.text.empty() && update.finish == Finish::kStop;
  };
  EXPECT_TRUE(ends('a', {.stop_tokens = {'b', 'a'}}));
  EXPECT_FALSE(ends('c', {.stop_tokens = {'b', 'a'}}));
  EXPECT_TRUE(ends(test::TinyModel::kTurnEnd, {.stop_tokens = {'a'}}));
  EXPECT_TRUE(ends('a', {.endless = true, .stop_tokens = {'a'}}));
  EXPECT_FALSE(ends(test::TinyModel::kTurnEnd, {.endless = true, .stop_tokens = {'a'}}));
}

TEST(Generation, TheRepetitionPenaltyCoversThePromptWithinTheTrainedLength) {
  const test::TinyModel model({.layers = 1});
  const auto pick_after = [&](std::size_t distance) {
    std::vector<Token> prompt(distance, 'x');
    prompt.front() = 'a';
    std::vector<float> logits(test::TinyModel::kVocabulary);
    logits['a'] = 4;
    logits['b'] = 3;
    const EngineRequest request{.params = {.sampling = {.repetition_penalty = 2}}};
    Generation generation((*model).impl(), request);
    generation.note_prompt(prompt);
    return generation.pick(logits).text;
  };
  EXPECT_EQ(pick_after(1024), "b");
  EXPECT_EQ(pick_after(1025), "a");
}

}  // namespace
}  // namespace longreach
