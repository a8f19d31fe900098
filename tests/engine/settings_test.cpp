#include <gmock/gmock.h>

#include <cmath>

#include "engine/attention/reach.h"
#include "engine/scheduler/sampler.h"

namespace longreach {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using enum Selection;

TEST(Settings, DefaultsFollowTheTrainedLength) {
  const auto are = [](std::int64_t dense_until, std::int64_t trained, auto within, auto beyond) {
    return FieldsAre(AttentionMode::kSparse, 32, dense_until, trained, kSketch, within, beyond, testing::_);
  };
  EXPECT_THAT(settle({}, 8192), are(8192, 8192, FieldsAre(512, 1536, 1), FieldsAre(1024, 1024, 4)));
  EXPECT_THAT(settle({}, 131072), are(8192, 131072, FieldsAre(512, 3072, 1), FieldsAre(4096, 2048, 4)));
  EXPECT_THAT(settle({.trained_length = 2048}, 131072),
              are(2048, 2048, FieldsAre(512, 512, 1), FieldsAre(512, 512, 4)));
}

TEST(Settings, WhatIsGivenHoldsAtEveryPosition) {
  EXPECT_THAT(settle({.budget = 0}, 131072).within, FieldsAre(4096, 0, 1));
  EXPECT_THAT(settle({.window = 1024, .selection_life = 3}, 131072).within, FieldsAre(1024, 2048, 3));
}

TEST(Settings, ALengthIsNeverRoundedSilently) {
  EXPECT_THAT([] { settle({.window = 1000}, 8192); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("Try --window 1024")));
  EXPECT_THAT([] { settle({.sinks = 4}, 8192); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("multiple of 32")));
  EXPECT_THAT([] { settle({.window = 8192}, 8192); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("trained length")));
}

TEST(Reach, FollowsThePositionOfThePage) {
  const AttentionSettings settings = settle({.dense_until = 4096}, 8192);
  const auto reach = [&](std::int64_t page, Purpose purpose = Purpose::kIngest) {
    return reach_of(settings, page, purpose);
  };
  EXPECT_THAT(reach(4), FieldsAre(0, 0, 0, std::nullopt, std::nullopt, kSketch, false));
  EXPECT_THAT(reach(15), FieldsAre(1, 88, 87, std::nullopt, std::nullopt, kSketch, false));
  EXPECT_THAT(reach(16), FieldsAre(1, 112, 48, std::nullopt, 768, kSketch, false));
  EXPECT_THAT(reach(31), FieldsAre(1, 232, 48, std::nullopt, 768, kSketch, false));
  EXPECT_THAT(reach(32), FieldsAre(1, 224, 0, 1280, 1280, kSketch, false));
  EXPECT_THAT(reach(32, Purpose::kScratch), FieldsAre(1, 224, 32, 1280, 1280, kSketch, false));
  EXPECT_THAT(reach(32, Purpose::kSearch), FieldsAre(1, 240, 32, 768, 768, kSketch, false));
}

TEST(Reach, FromAQuarterOfTheTrainedLengthASearchFoldsAndAFocusCounts) {
  const AttentionSettings settings = settle({}, 128 << 10);
  EXPECT_FALSE(reach_of(settings, 127, Purpose::kSearch).fold);
  EXPECT_FALSE(reach_of(settings, 127, Purpose::kScratch).takes_focus());
  EXPECT_EQ(reach_of(settings, 128, Purpose::kSearch).fold, 768);
  const Reach answering = reach_of(settings, 128, Purpose::kScratch);
  EXPECT_TRUE(answering.takes_focus() && answering.samples());
  EXPECT_FALSE(reach_of(settle({.mode = AttentionMode::kDense}, 128 << 10), 128, Purpose::kSearch).fold);
}

TEST(Reach, OnlyQuestionsAndAnswersSelectExactly) {
  const AttentionSettings settings = settle({.dense_until = 0, .selection = kExact}, 8192);
  EXPECT_EQ(reach_of(settings, 20, Purpose::kIngest).selection, kSketch);
  EXPECT_EQ(reach_of(settings, 20, Purpose::kScratch).selection, kExact);
  EXPECT_EQ(settings.beyond.selection_life, 1);
}

TEST(Reach, NoPositionWithinTheTrainedLengthIsFolded) {
  EXPECT_FALSE(reach_of(settle({}, 2000), 1999 / 256, Purpose::kScratch).fold);
}

std::vector<double> shares(const SamplingOptions& options) {
  const std::vector<float> logits{std::log(0.2F), std::log(0.5F), std::log(0.3F)};
  Sampler sampler(options);
  std::vector<double> picked(3);
  for (int draw = 0; draw < 10000; ++draw) picked[sampler.pick(logits)] += 1e-4;
  return picked;
}

auto about(double share) { return testing::DoubleNear(share, share == 0 ? 0 : 0.02); }

TEST(Sampler, PicksWithTheRightOdds) {
  EXPECT_THAT(shares({}), ElementsAre(about(0), about(1), about(0)));
  EXPECT_THAT(shares({.temperature = 1}), ElementsAre(about(0.2), about(0.5), about(0.3)));
  EXPECT_THAT(shares({.temperature = 0.5}), ElementsAre(about(4.0 / 38), about(25.0 / 38), about(9.0 / 38)));
  EXPECT_THAT(shares({.temperature = 1, .top_k = 2}), ElementsAre(about(0), about(0.625), about(0.375)));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.6}), ElementsAre(about(0), about(0.625), about(0.375)));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.6, .top_k = 2}),
              ElementsAre(about(0), about(1), about(0)));
}

TEST(Sampler, MinPCutsAfterTheTemperatureAndAfterTopP) {
  EXPECT_THAT(shares({.temperature = 1, .min_p = 0.5}), ElementsAre(about(0), about(0.625), about(0.375)));
  EXPECT_THAT(shares({.temperature = 0.5, .min_p = 0.5}), ElementsAre(about(0), about(1), about(0)));
  EXPECT_THAT(shares({.temperature = 1, .min_p = 1}), ElementsAre(about(0), about(1), about(0)));
  // Had min-p come first, the best token alone would have filled this nucleus.
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.6, .min_p = 0.5}),
              ElementsAre(about(0), about(0.625), about(0.375)));
}

std::vector<models::Token> picks(Sampler sampler, const std::vector<float>& logits,
                                 const std::vector<models::Token>& prompt = {}) {
  sampler.note_prompt(prompt);
  std::vector<models::Token> picked(4);
  for (models::Token& token : picked) token = sampler.pick(logits);
  return picked;
}

TEST(Sampler, PicksFromTheLikeliestAsFromAllOrDeclines) {
  std::mt19937 generator(3);
  std::normal_distribution<float> normal;
  std::vector<float> logits(500);
  for (float& logit : logits) logit = std::round(8 * normal(generator)) / 8;  // With ties.
  Likeliest likeliest{.floor = 1.75F};
  for (models::Token token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= likeliest.floor) continue;
    likeliest.tokens.push_back(token);
    likeliest.logits.push_back(logits[token]);
  }
  for (const float temperature : {0.0F, 0.8F}) {
    SamplingOptions options;
    options.temperature = temperature;
    options.top_k = 5;
    options.top_p = 0.9F;
    options.repetition_penalty = 1.2F;
    options.frequency_penalty = 0.2F;
    Sampler whole(options);
    Sampler brief(options);
    ASSERT_TRUE(brief.suits_likeliest());
    int declined = 0;
    for (int step = 0; step < 60; ++step) {
      const std::optional<models::Token> token = brief.pick(likeliest);
      declined += token ? 0 : 1;
      ASSERT_EQ(token ? *token : brief.pick(logits), whole.pick(logits));
    }
    EXPECT_GT(declined, 5);
    EXPECT_LT(declined, 55);
    options.bias = {{3, 1}};
    EXPECT_FALSE(Sampler(options).suits_likeliest());
  }
}

TEST(Sampler, TheRepetitionPenaltyLowersEachUsedTokenOnce) {
  const Sampler halving({.repetition_penalty = 2});
  EXPECT_THAT(picks(halving, {4, 3, 1.9F}), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(picks(halving, {-2, -3, -4.1F}), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(picks(halving, {4, 3, 1.9F}, {0, -7, 0, 0}), ElementsAre(1, 0, 0, 0));
  std::vector<float> wide(200);
  wide[63] = wide[64] = wide[199] = 4;
  wide[127] = 3;
  EXPECT_THAT(picks(halving, wide, {199, 63, 64}), ElementsAre(127, 63, 63, 63));
}

TEST(Sampler, TheRepetitionPenaltyFollowsTheBiasAndPrecedesTheOtherPenalties) {
  EXPECT_THAT(picks(Sampler({.bias = {{0, 4}}, .repetition_penalty = 2}), {0, 3}), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(picks(Sampler({.frequency_penalty = 1, .repetition_penalty = 2}), {8, 3.25}),
              ElementsAre(0, 1, 0, 0));
}

TEST(Sampler, WhatIsNotSetIsTheCheckpoints) {
  const models::SamplingDefaults defaults{.repetition_penalty = 2, .min_p = 1};
  EXPECT_THAT(picks(Sampler({.temperature = 50}, defaults), {4, 3, 1.9F}), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(picks(Sampler({.repetition_penalty = 1}, defaults), {4, 3}), ElementsAre(0, 0, 0, 0));
}

TEST(Sampler, PenaltiesOutOfRangeAreRefusedAndExtremeOnesAreSafe) {
  for (const float bad : {-1.0F, NAN, INFINITY}) {
    EXPECT_THROW(Sampler({.repetition_penalty = bad}), std::invalid_argument);
    EXPECT_THROW(Sampler({.min_p = bad}), std::invalid_argument);
  }
  EXPECT_THAT(picks(Sampler({.temperature = 1, .repetition_penalty = 1e-38F}), {9, 50}, {0}),
              ElementsAre(0, 0, 0, 0));
}

TEST(Sampler, ASeedFixesThePicks) {
  EXPECT_EQ(shares({.temperature = 1, .seed = 4}), shares({.temperature = 1, .seed = 4}));
  EXPECT_NE(shares({.temperature = 1, .seed = 4}), shares({.temperature = 1, .seed = 5}));
}

}  // namespace
}  // namespace longreach
