#include "engine/retrieval/ranking.h"

#include <gmock/gmock.h>

#include "engine/retrieval/bm25.h"
#include "tests/engine/sparse_text.h"

namespace longreach {
namespace {

using testing::ElementsAre;

class Ranking : public test::SparseText {
 protected:
  Ranking() { write({}); }

  // The stretch of each hit.
  std::vector<std::int64_t> rank(const Candidates& candidates) const {
    std::vector<std::int64_t> hits = rank_hits(map(), candidates);
    for (std::int64_t& hit : hits) hit /= kStretchTokens;
    return hits;
  }

  static std::int64_t block_of(int stretch) { return middle_of(stretch) / 32; }
};

TEST_F(Ranking, AHotWindowDoesNotCrowdOutFarBlocks) {
  std::vector<float> heat(block_of(39));
  for (const auto& [stretch, value] : {std::pair{2, 1.0F}, {3, -1.0F}, {4, 2.0F}, {30, 100.0F}, {31, 200.0F}})
    heat[block_of(stretch)] = value;
  heat[0] = 900;
  EXPECT_THAT(rank({.attention = heat, .window_block = block_of(20)}), ElementsAre(4, 2, 31, 30));
}

TEST_F(Ranking, LeadsOfDifferentKindsToOnePlaceAddUp) {
  EXPECT_THAT(rank({.words = {middle_of(1), middle_of(5)}, .query_terms = {middle_of(2), middle_of(5) + 8}}),
              ElementsAre(5, 2, 1));
}

TEST_F(Ranking, NoPlaceLiesPastTheEnd) {
  starts_.resize(1001);
  EXPECT_THAT(rank_hits(map(), {.words = {1004}}), ElementsAre(1000));
}

TEST_F(Ranking, WeakPlacesGoOnlyIfTheBestQuoteTheQuestion) {
  std::vector<float> scores(count_cells(map()));
  std::vector<std::int64_t> all;
  for (const float score : {10.0F, 1.0F, 1.0F, 1.0F, 6.0F, 8.0F})
    scores[all.emplace_back(middle_of(static_cast<int>(all.size()))) / kCellTokens] = score;
  const auto kept = [&](const Mention& mention) {
    std::vector<std::int64_t> hits = all;
    drop_weak_hits(hits, std::vector<QueryTerm>{{"rare", 5, {mention}}, {"absent", 2, {}}}, scores);
    return hits;
  };
  EXPECT_THAT(kept({all[1], 1, true}), ElementsAre(all[0], all[1], all[2], all[3], all[5]));
  EXPECT_EQ(kept({all[1], 1, false}), all);
  EXPECT_EQ(kept({all[5], 1, true}), all);
}

TEST_F(Ranking, AChainFollowsTheBestFewPlaces) {
  std::vector<std::int64_t> hits{1, 2, 3, 4, 5};
  insert_hops(hits, std::vector<std::int64_t>{8, 9});
  EXPECT_THAT(hits, ElementsAre(1, 2, 3, 4, 8, 9, 5));
}

TEST_F(Ranking, TheTokensAroundAQuestionCountAgainstHeat) {
  EXPECT_THAT(attention_weights(5, 1, 3), ElementsAre(-1, 0.5, 0.5, -1, -1));
}

TEST(HeatProfile, IsThinOnlyIfNeitherHeatNorWordsPointAnywhere) {
  const std::vector<QueryTerm> query_terms = {{"main", 3}, {"theme", 4}};
  const std::vector<float> one_word = {0, 9, 0};
  // The first block and the window are hot whatever is asked.
  Candidates candidates{.attention = {1, 0.001F, 0.002F, 0.001F, 1}, .window_block = 4};
  EXPECT_TRUE(is_spread_thin(candidates, 100, query_terms, one_word));
  EXPECT_FALSE(is_spread_thin(candidates, 100, query_terms, std::vector<float>{0, 24, 0}));
  candidates.attention[2] = 0.2F;
  EXPECT_FALSE(is_spread_thin(candidates, 100, query_terms, one_word));
}

}  // namespace
}  // namespace longreach
