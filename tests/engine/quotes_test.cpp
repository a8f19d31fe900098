#include <gmock/gmock.h>

#include "engine/retrieval/passages.h"
#include "tests/engine/sparse_text.h"

namespace longreach {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Quotes : public test::SparseText {
 protected:
  std::vector<std::string> quotes(std::string_view question, const std::vector<int>& read,
                                  std::int64_t budget = 100) {
    std::vector<Extent> passages;
    passages.reserve(read.size());
    for (const int stretch : read)
      passages.push_back(map().extent_of(middle_of(stretch) - 40, middle_of(stretch) + 40));
    const std::vector<QueryTerm> query_terms = find_query_terms(map(), question, [](std::string_view word) {
      return word == "ferry" ? std::vector<Synonym>{{"boat", 1}} : std::vector<Synonym>();
    });
    std::vector<std::string> texts;
    for (const Extent& quote : find_quotes(map(), query_terms, passages, budget))
      texts.emplace_back(quote.of(text_));
    return texts;
  }
};

TEST_F(Quotes, AreTheSentencesReadThatHaveTheQuestionsOwnWords) {
  write({{1, "Rain fell. The night ferry stops at Skye. It is slow"},
         {3, "The night boat stops at Mull"},
         {5, "The ferry stops. Night falls"},
         {7, "Night ferries stopped at Iona"},
         {9, "The night ferry stops at Rum"}});
  EXPECT_THAT(quotes("What are all the stops of the night ferry?", {7, 5, 3, 1}),
              ElementsAre("Night ferries stopped at Iona.", "The night ferry stops at Skye."));
}

TEST_F(Quotes, MayLackOnlyACommonWord) {
  std::map<int, std::string> sentences{{39, "The night ferry stops at Skye"}};
  for (int i = 0; i < 30; ++i) sentences[i] = "Now";
  write(sentences);
  EXPECT_EQ(quotes("Where does the night ferry stop now?", {39}).size(), 1);
  EXPECT_THAT(quotes("Where does the night ferry stop in winter?", {39}), IsEmpty());
}

TEST_F(Quotes, AreNoneIfTheQuestionSinglesOutNothing) {
  write({{1, "The night ferry stops at Skye"}, {3, "The night ferry stops at Mull"}});
  EXPECT_THAT(quotes("Which night ferry?", {1, 3}), IsEmpty());
  EXPECT_EQ(quotes("Where does the night ferry stop?", {1, 3}, 20).size(), 2);
  EXPECT_THAT(quotes("Where does the night ferry stop?", {1, 3}, 10), IsEmpty());
}

}  // namespace
}  // namespace longreach
