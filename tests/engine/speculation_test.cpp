#include "engine/scheduler/speculation.h"

#include <gmock/gmock.h>

#include "engine/service.h"
#include "tests/engine/tiny_model.h"
#include "tests/kernels/emulated_gpu.h"

// On synthetic weights, whose tokens are bytes.
namespace longreach {
namespace {

std::vector<Token> bytes_as_tokens(std::string_view text) { return {text.begin(), text.end()}; }

Draft draft_after(std::string_view prompt, std::string_view answer, std::int64_t most = 6) {
  const std::vector<Token> text = bytes_as_tokens(prompt);
  PromptLookup lookup(text, {});
  for (const char token : answer) lookup.push(token);
  return lookup.draft(most);
}

TEST(PromptLookup, CopiesWhatFollowedTheLongestMatch) {
  EXPECT_EQ(draft_after("the mill wheel; a hill top", "mill").tokens, bytes_as_tokens(" wheel"));
  EXPECT_EQ(draft_after("the mill wheel; a hill top", "ill").tokens, bytes_as_tokens(" top"));
  EXPECT_EQ(draft_after("none", "xyzxy").tokens, bytes_as_tokens("zxyzxy"));
  EXPECT_TRUE(draft_after("none", "x").tokens.empty());
}

TEST(PromptLookup, StopsAtTheRowsOfAnImage) {
  const std::vector<Token> text{1, 2, -5, 3};
  PromptLookup lookup(text, {});
  lookup.push(1);
  EXPECT_THAT(lookup.draft(4).tokens, testing::ElementsAre(2));
}

TEST(PromptLookup, BacksOffWhereItsDraftsFailAndComesBackForAQuote) {
  // No letter of `stray` is followed there as it is in the prompt.
  const std::string prompt = "ABCDEFGHIJKLMNOPQRSTUVWXYZ call me ishmael. some years ago, never mind";
  const std::string stray = "YXWVUTSRQPONMLKJIHGFEDCB";
  const DraftCosts costs{.row = 0.2};
  EXPECT_GT(worth_checking(draft_after(prompt, "A").chances, costs), 0);
  EXPECT_EQ(worth_checking(draft_after(prompt, stray + "A").chances, costs), 0);
  EXPECT_EQ(worth_checking(draft_after(prompt, stray + "call me ishmael").chances, costs), 6);
}

TEST(Drafts, AreShorterWhereRowsOrRejectionsCostMore) {
  const std::vector<double> chances(11, 0.6);
  EXPECT_EQ(worth_checking(chances, {.row = 0.1}), 3);  // 2.176 tokens in 1.3 passes.
  EXPECT_EQ(worth_checking(chances, {.row = 0.7}), 0);
  EXPECT_EQ(worth_checking(chances, {.pass = 4.1, .row = 0.1, .answers = 32}), 0);
  EXPECT_EQ(worth_checking(std::vector(11, 0.3), {.row = 0.1, .rejection = 1}), 0);
}

struct Decoded {
  std::map<std::int64_t, std::string> texts;
  std::map<std::int64_t, std::vector<float>> scores;
  ServiceStats stats;
};

Decoded decode_all(const Model& model, const EngineOptions& options, std::vector<Request> requests) {
  Service service(model, {.engine = options, .context_limit = 2048, .keep = false});
  Decoded decoded;
  for (Ticket ticket = service.submit(std::move(requests)); !ticket.done();) {
    service.work({});
    for (const Update& update : ticket.wait({})) {
      decoded.texts[update.choice] += update.text;
      for (const ScoredToken& token : update.tokens)
        decoded.scores[update.choice].push_back(token.taken.log_probability);
    }
  }
  decoded.stats = service.stats();
  return decoded;
}

// Its answer is mostly one letter, so that drafts hold in part.
Request stammering(std::int64_t prompt_tokens, std::int64_t max_tokens = 60) {
  std::vector<Token> prompt(prompt_tokens);
  for (std::size_t i = 0; i < prompt.size(); ++i) prompt[i] = static_cast<Token>('a' + i * i % 23);
  return {.prompt = prompt,
          .max_tokens = max_tokens,
          .sampling = {.temperature = 4, .seed = 3, .bias = {{'x', 90.0F}, {'y', 82.0F}}},
          .alternatives = 0};
}

class Speculating : public testing::TestWithParam<test::TinyFamily> {};

// The answers cross the end of a page, the start of sampled attention, and the trained length.
TEST_P(Speculating, ChangesNoBitOfAnyAnswerInFewerPasses) {
  const test::TinyModel model({.layers = 2, .family = GetParam()});
  EngineOptions options = model.options();
  options.batch = 2;
  std::vector requests{stammering(230), stammering(490), stammering(1000), stammering(20), stammering(20)};
  requests[3].stops = {"xxxxxxxxxxxy"};
  requests[4].sampling.temperature = 0;
  requests[4].alternatives.reset();
  const Decoded drafted = decode_all(*model, options, requests);
  options.speculate = false;
  const Decoded plain = decode_all(*model, options, requests);

  EXPECT_EQ(drafted.texts, plain.texts);
  EXPECT_EQ(drafted.scores, plain.scores);
  EXPECT_EQ(plain.stats.drafted_tokens, 0);
  EXPECT_GT(drafted.stats.accepted_tokens, 40);
  EXPECT_GT(drafted.stats.drafted_tokens, drafted.stats.accepted_tokens);
  EXPECT_LT(drafted.stats.decode_steps, plain.stats.decode_steps);
  EXPECT_EQ(drafted.stats.usage.generated_tokens, plain.stats.usage.generated_tokens);
}

INSTANTIATE_TEST_SUITE_P(Families, Speculating,
                         testing::Values(test::TinyFamily::kLlama, test::TinyFamily::kHybrid,
                                         test::TinyFamily::kGemma));

TEST(Drafts, ComeFromADraftModelWhereThePromptHasNone) {
  // Past its first layer it adds little, so a model of that layer alone mostly agrees with it.
  const test::TinyModel small({.layers = 1});
  const test::TinyModel model({.layers = 8}, [](const std::string& name, std::vector<float>& values) {
    if (!name.starts_with("model.layers.0.") &&
        (name.ends_with("o_proj.weight") || name.ends_with("down_proj.weight")))
      std::ranges::transform(values, values.begin(), [](float value) { return value / 32; });
  });
  EngineOptions options = model.options();
  const std::vector<Request> requests{
      {.prompt = bytes_as_tokens("Once"), .max_tokens = 40, .sampling = {.endless = true}, .alternatives = 0},
      {.prompt = std::vector<Token>(250, 7),
       .max_tokens = 20,
       .sampling = {.endless = true},
       .alternatives = 0}};
  const Decoded looked_up = decode_all(*model, options, requests);
  options.draft_model = small.path();
  const Decoded drafted = decode_all(*model, options, requests);
  EXPECT_EQ(drafted.scores, looked_up.scores);
  EXPECT_GT(drafted.stats.accepted_tokens, looked_up.stats.accepted_tokens + 10);

  const test::TinyModel other({.layers = 1, .words = {"one", "two"}});
  const test::TinyModel foreign({.layers = 1, .words = {"a1", "b1", "c1", "d1"}});
  options.draft_model = foreign.path();
  EXPECT_THAT([&] { Engine(*other, options, 100); },
              testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("tokenizers differ")));
}

TEST(Drafts, AFailureOfTheDraftModelEndsTheRequestAndNotTheService) {
  const test::TinyModel model({.layers = 8});
  const test::TinyModel overflowing({.layers = 1}, [](const std::string& name, std::vector<float>& values) {
    if (name == "model.norm.weight") std::ranges::fill(values, std::numeric_limits<float>::max());
  });
  EngineOptions options = model.options();
  options.draft_model = overflowing.path();
  Service service(*model, {.engine = options, .context_limit = 2048, .keep = false});
  Ticket ticket =
      service.submit({{.prompt = bytes_as_tokens("Once"), .max_tokens = 8, .sampling = {.endless = true}}});
  for (int step = 0; step < 10; ++step) ASSERT_NO_THROW(service.work({}));
  EXPECT_THAT(
      [&] {
        while (!ticket.done()) ticket.wait({});
      },
      testing::Throws<std::runtime_error>());
}

TEST(Drafts, EachSelectsItsOwnBlocksOnRanksAndOnTheEmulatedGpu) {
  const test::TinyModel model({.layers = 1});
  test::use_emulated_gpu();
  for (const DeviceKind device : {DeviceKind::kCpu, DeviceKind::kCuda}) {
    EngineOptions options = model.options();
    options.device = device;
    options.ranks = device == DeviceKind::kCpu ? 2 : 1;
    const Decoded drafted = decode_all(*model, options, {stammering(530, 24)});
    options.speculate = false;
    const Decoded plain = decode_all(*model, options, {stammering(530, 24)});
    EXPECT_GT(drafted.stats.accepted_tokens, 4);
    EXPECT_THAT(
        drafted.scores.at(0),
        testing::Pointwise(testing::FloatNear(device == DeviceKind::kCpu ? 0 : 0.05), plain.scores.at(0)));
  }
}

}  // namespace
}  // namespace longreach
