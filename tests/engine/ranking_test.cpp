#include "engine/search/heat_profile.h"

#include <gmock/gmock.h>

#include "engine/search/concordance.h"
#include "engine/search/heat_profile.h"
#include "tests/engine/sparse_text.h"

namespace longreach {
namespace {

using testing::ElementsAre;

class Ranking : public test::SparseText {
 protected:
  Ranking() { write({}); }

  // The stretch of each place.
  std::vector<std::int64_t> rank(const Leads& leads) const {
    std::vector<std::int64_t> places = rank_places(map(), leads);
    for (std::int64_t& place : places) place /= kStretchTokens;
    return places;
  }

  static std::int64_t block_of(int stretch) { return middle_of(stretch) / 32; }
};

TEST_F(Ranking, AHotWindowDoesNotCrowdOutFarBlocks) {
  std::vector<float> heat(block_of(39));
  for (const auto& [stretch, value] : {std::pair{2, 1.0F}, {3, -1.0F}, {4, 2.0F}, {30, 100.0F}, {31, 200.0F}})
    heat[block_of(stretch)] = value;
  heat[0] = 900;
  EXPECT_THAT(rank({.heat = heat, .window_block = block_of(20)}), ElementsAre(4, 2, 31, 30));
}

TEST_F(Ranking, LeadsOfDifferentKindsToOnePlaceAddUp) {
  EXPECT_THAT(rank({.words = {middle_of(1), middle_of(5)}, .senses = {middle_of(2), middle_of(5) + 8}}),
              ElementsAre(5, 2, 1));
}

TEST_F(Ranking, NoPlaceLiesPastTheEnd) {
  starts_.resize(1001);
  EXPECT_THAT(rank_places(map(), {.words = {1004}}), ElementsAre(1000));
}

TEST_F(Ranking, WeakPlacesGoOnlyIfTheBestQuoteTheQuestion) {
  std::vector<float> scores(count_cells(map()));
  std::vector<std::int64_t> all;
  for (const float score : {10.0F, 1.0F, 1.0F, 1.0F, 6.0F, 8.0F})
    scores[all.emplace_back(middle_of(static_cast<int>(all.size()))) / kCellTokens] = score;
  const auto kept = [&](const Mention& mention) {
    std::vector<std::int64_t> places = all;
    drop_weak_places(places, std::vector<Sense>{{"rare", 5, {mention}}, {"absent", 2, {}}}, scores);
    return places;
  };
  EXPECT_THAT(kept({all[1], 1, true}), ElementsAre(all[0], all[1], all[2], all[3], all[5]));
  EXPECT_EQ(kept({all[1], 1, false}), all);
  EXPECT_EQ(kept({all[5], 1, true}), all);
}

TEST_F(Ranking, AChainFollowsTheBestFewPlaces) {
  std::vector<std::int64_t> places{1, 2, 3, 4, 5};
  insert_chain(places, std::vector<std::int64_t>{8, 9});
  EXPECT_THAT(places, ElementsAre(1, 2, 3, 4, 8, 9, 5));
}

TEST_F(Ranking, TheTokensAroundAQuestionCountAgainstHeat) {
  EXPECT_THAT(heat_weights(5, 1, 3), ElementsAre(-1, 0.5, 0.5, -1, -1));
}

TEST(HeatProfile, IsThinOnlyIfNeitherHeatNorWordsPointAnywhere) {
  const std::vector<Sense> senses = {{"main", 3}, {"theme", 4}};
  const std::vector<float> one_word = {0, 9, 0};
  // The first block and the window are hot whatever is asked.
  Leads leads{.heat = {1, 0.001F, 0.002F, 0.001F, 1}, .window_block = 4};
  EXPECT_TRUE(is_spread_thin(leads, 100, senses, one_word));
  EXPECT_FALSE(is_spread_thin(leads, 100, senses, std::vector<float>{0, 24, 0}));
  leads.heat[2] = 0.2F;
  EXPECT_FALSE(is_spread_thin(leads, 100, senses, one_word));
}

}  // namespace
}  // namespace longreach
