#include <gmock/gmock.h>

#include "engine/prompt/words.h"
#include "engine/retrieval/bm25.h"
#include "tests/engine/sparse_text.h"

namespace longreach {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  for_each_word(text, [&](Extent word) { words.emplace_back(word.of(text)); });
  return words;
}

TEST(Words, AreRunsOfLettersAndDigitsInAnyScript) {
  EXPECT_THAT(words_of("“Zoë’s”—Ωμέγα, 0x1F."), ElementsAre("Zoë", "s", "Ωμέγα", "0x1F"));
  EXPECT_THAT(words_of("用GPU读书。"), ElementsAre("用", "GPU", "读", "书"));
  EXPECT_THAT(words_of("x\xFFy\xE4"), ElementsAre("x", "y"));
}

TEST(Uses, OfTermsThatFillALongTextAreThinnedAndOfOthersAreNot) {
  constexpr std::int64_t kWords = 400'000;
  std::string text;
  std::vector<std::int64_t> starts;
  for (std::int64_t word = 0; word < kWords; ++word) {
    starts.push_back(std::ssize(text));
    text += word % 1000 == 999 ? "z " : "x ";
  }
  const Extent document{0, std::ssize(text)};
  const std::map<std::string, Uses> found = find_uses({text, starts, {&document, 1}}, {"x", "z"});
  EXPECT_EQ(found.at("z").tokens.size(), kWords / 1000);
  EXPECT_LT(found.at("x").tokens.size(), kWords / 4);
  EXPECT_GT(found.at("x").tokens.back(), kWords - 16);
}

TEST(Words, AnIdentifierIsAlsoItsParts) {
  EXPECT_THAT(words_of("max_size(getRetryCount)"),
              ElementsAre("max", "size", "getRetryCount", "get", "Retry", "Count"));
}

TEST(Words, TheFormsOfAWordShareATerm) {
  Stemmer stemmer;
  EXPECT_EQ(stemmer.term_of("Carving"), stemmer.term_of("CARVED"));
  EXPECT_NE(stemmer.term_of("carved"), stemmer.term_of("car"));
  EXPECT_EQ(stemmer.term_of("ЁЛКА"), "ёлка");
  EXPECT_EQ(stemmer.term_of(std::string(70, 'A') + "ing"), std::string(70, 'a') + "ing");
}

TEST(Peaks, HideTheirNeighbours) {
  const std::vector<float> scores{5, 4, 3, 0, -1, 8, 9, 1, 3};
  EXPECT_THAT(find_peaks(scores, 1), ElementsAre(6, 0, 2, 8));
  EXPECT_THAT(find_peaks(scores, 0), ElementsAre(6, 5, 0, 1, 2, 8, 7));
}

class Matching : public test::SparseText {
 protected:
  // The stretch of the best match, or -1.
  std::int64_t best(std::string_view question) const {
    const std::vector<std::int64_t> tokens = rank_by_bm25(map(), question);
    return tokens.empty() ? -1 : tokens.front() / kStretchTokens;
  }
};

TEST_F(Matching, ARareWordOutweighsACommonOneInAnyForm) {
  write({{1, "oak"}, {2, "oak"}, {3, "oak"}, {4, "oak"}, {9, "CARVING"}});
  EXPECT_EQ(best("Who carved oak?"), 9);
}

TEST_F(Matching, WordsCountMoreTogetherThanApartOrRepeated) {
  write({{1, "red red"}, {3, "red" + std::string(300, ' ') + "kite"}, {5, "kite red"}, {7, "kite kite"}});
  EXPECT_EQ(best("red kite"), 5);
}

TEST_F(Matching, TheFrameOfAQuestionMatchesNothing) {
  write({{1, "Whose? Why? How many does he have?"}});
  EXPECT_EQ(best("Why, whose, and how many does it have?"), -1);
  EXPECT_EQ(best(""), -1);
}

TEST_F(Matching, TheWordNameCountsLittle) {
  write({{1, "name"}, {5, "dog"}, {6, "dog"}});
  EXPECT_EQ(best("What is the dog's name?"), 5);
  EXPECT_EQ(best("What name?"), 1);
}

TEST_F(Matching, FindsChineseCodeAndLogs) {
  write({{1, "他的狗很大。"},
         {2, "她的猫叫小白。"},
         {3, "int retryCount = 3;"},
         {4, "id=7f3a9 ok"},
         {5, "id=7f3b9"}});
  EXPECT_EQ(best("猫叫什么？"), 2);
  EXPECT_EQ(best("What is the retry count?"), 3);
  EXPECT_EQ(best("What is RETRYCOUNT?"), 3);
  EXPECT_EQ(best("Where is id 7f3b9?"), 5);
}

TEST_F(Matching, TheTemplateIsNotSearched) {
  write({{0, "assistant"}});
  document_.begin = 4 * kStretchTokens;
  EXPECT_EQ(best("assistant"), -1);
}

TEST_F(Matching, ANameThatRecursAmongTheMatchesRaisesThem) {
  write({{1, "Otto, miller"}, {3, "Hilda miller"}, {5, "Hilda miller"}, {7, "Hilda miller"}, {20, "Hilda"}});
  EXPECT_EQ(best("Who is the miller?"), 3);
}

TEST_F(Matching, ANameIsCapitalisedRepeatedAndNew) {
  write({{1, "Then Hilda Otto Karl"}, {2, "Then Hilda Karl"}, {3, "then"}});
  const std::vector<std::int64_t> near{kStretchTokens * 3 / 2, kStretchTokens * 5 / 2};
  std::vector<float> scores(map().tokens() / kCellTokens + 1);
  std::fill_n(scores.begin(), 3 * kStretchTokens / kCellTokens, 1.0F);
  const std::vector<Name> names = names_near(map(), scores, near, {"karl"});
  ASSERT_EQ(names.size(), 1);
  EXPECT_EQ(names[0].uses.tokens, find_uses(map(), {"hilda"}).at("hilda").tokens);
  EXPECT_EQ(names[0].strength, 1);
  EXPECT_THAT(names_near(map(), scores, {}, {}), IsEmpty());
}

}  // namespace
}  // namespace longreach
