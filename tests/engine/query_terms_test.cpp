#include "engine/retrieval/query_terms.h"

#include <gmock/gmock.h>

#include "engine/retrieval/bm25.h"
#include "engine/retrieval/ranking.h"
#include "tests/engine/sparse_text.h"

// What is found by the query terms of a question: hits, chains, and the support of an answer.
namespace longreach {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Senses : public test::SparseText {
 protected:
  std::vector<QueryTerm> senses_of(std::string_view question) {
    return find_query_terms(map(), question, [&](std::string_view word) -> std::vector<Synonym> {
      ++look_ups_;
      if (word == "doctor") return {{"physicians", 1}, {"nurse", 0.3F}, {"man", 1}};
      if (word == "car") return {{"automobile", 0.8F}};
      return {};
    });
  }

  static std::vector<std::int64_t> stretches_of(std::vector<std::int64_t> tokens) {
    for (std::int64_t& token : tokens) token /= kStretchTokens;
    return tokens;
  }

  std::int64_t best(std::string_view question) {
    return stretches_of(best_tokens(score_query_terms(map(), senses_of(question)))).at(0);
  }

  std::vector<std::int64_t> chain(std::string_view question, int start) {
    return stretches_of(
        follow_hops(map(), senses_of(question), std::vector{middle_of(39), middle_of(start)}));
  }

  float support(std::string_view question, std::string_view answer, const std::vector<int>& read) {
    std::vector<Extent> passages;
    passages.reserve(read.size());
    for (const int stretch : read)
      passages.push_back(map().extent_of(middle_of(stretch) - 30, middle_of(stretch) + 30));
    return measure_support(map(), senses_of(question), passages, answer);
  }

  int look_ups_ = 0;
};

TEST_F(Senses, SynonymsThatMeetOutweighOneOfTheWordsItself) {
  write({{1, "A car"}, {3, "A nurse's automobile"}, {5, "The physician's automobile"}, {7, "A physician"}});
  EXPECT_EQ(best("Where is the doctor's car?"), 5);
}

TEST_F(Senses, ACommonSynonymSaysLittle) {
  std::map<int, std::string> sentences{{39, "A physician"}};
  for (int i = 0; i < 30; ++i) sentences[i] = "A man";
  write(sentences);
  EXPECT_EQ(best("doctor"), 39);
}

TEST_F(Senses, ALongQuestionGetsFewLookUps) {
  write({{9, "word99"}});
  std::string question;
  for (int i = 0; i < 100; ++i) question += fmt::format("word{} ", i);
  EXPECT_EQ(best(question), 9);
  EXPECT_EQ(look_ups_, 16);
}

TEST_F(Senses, AChainGoesByRareTermsToSentencesThatBearOnTheQuestion) {
  write({{2, "Oslo has a house of Zeb's"},
         {5, "Zeb sneezed"},
         {9, "The otter belongs to Zeb"},
         {20, "Any house near Oslo floods"},
         {30, "Every house creaks"}});
  EXPECT_THAT(chain("Which house is the otter in?", 9), ElementsAre(2, 20));
  EXPECT_THAT(chain("Which house is the otter in?", 30), IsEmpty());
  EXPECT_THAT(chain("Which house is the otter in?", 35), IsEmpty());
}

TEST_F(Senses, AChainStartsAtAWordOfTheQuestionAndNotAtASynonym) {
  write({{2, "Zeb has a house"}, {9, "The otter belongs to Zeb"}, {39, "A physician"}});
  EXPECT_THAT(chain("Which house has the doctor's otter?", 9), ElementsAre(2));
}

TEST_F(Senses, AChainEndsAndATopicIsNoLink) {
  std::map<int, std::string> sentences;
  for (int i = 0; i < 20; ++i) sentences[i] = fmt::format("Box b{} holds b{}", i, i + 1);
  for (int i = 20; i < 30; ++i) sentences[i] = "The box smells";
  write(sentences);
  EXPECT_THAT(chain("Which box holds b0?", 0), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(chain("Which box?", 25), IsEmpty());
}

TEST_F(Senses, AnAnswerIsSupportedWhereItStandsBesideTheQuestion) {
  write(
      {{1, "The red kite cost 71"}, {2, "The blue kite cost 84"}, {3, "The physician's automobile cost 95"}});
  const std::vector<int> all{1, 2, 3};
  EXPECT_GT(support("What did the red kite cost?", "It cost 71.", all), 0.9);
  EXPECT_GT(support("What did the red kite and the blue kite cost?", "71 and 84", all), 0.7);
  EXPECT_GT(support("What did the doctor's car cost?", "95", all), 0.7);
  EXPECT_LT(support("What did the red kite cost?", "84", all), 0.7);
  EXPECT_LT(support("What did the green drum cost?", "84", all), 0.3);
  EXPECT_EQ(support("What did the red kite cost?", "1000", all), 0);
  EXPECT_EQ(support("What did the red kite cost?", "71", {2, 3}), 0);
}

TEST_F(Senses, AWordOfItsOwnCostsAnAnswerNothingOnAShortText) {
  text_ = "The cat is Tom.";
  starts_ = {0, 3, 7, 10, 14};
  document_ = {0, std::ssize(text_)};
  EXPECT_GT(measure_support(map(), senses_of("Who is the cat?"), {&document_, 1}, "The cat is named Tom."),
            0.9);
}

TEST_F(Senses, AnAnswerThatAddsNothingIsSupportedByTheQuestionAlone) {
  write({{1, "The red kite flew"}});
  EXPECT_EQ(support("Is the kite red?", "Yes, the kite is red.", {1}), 1);
  EXPECT_EQ(support("Is the drum green?", "No.", {1}), 0);
  EXPECT_EQ(support("Why?", "Because.", {1}), 1);
}

}  // namespace
}  // namespace longreach
