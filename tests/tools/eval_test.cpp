#include <gmock/gmock.h>

#include <map>
#include <set>

#include "engine/prompt/words.h"
#include "tools/eval/baselines.h"
#include "tools/eval/grid.h"
#include "tools/eval/overlap.h"
#include "tools/eval/phrases.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const CountTokens kFourBytesEach = [](std::string_view text) { return std::ssize(text) / 4; };

std::int64_t uses_of(std::string_view part, std::string_view text) {
  std::int64_t uses = 0;
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++uses;
  return uses;
}

std::string prose() {
  std::string text;
  for (int day = 0; day < 300; ++day) text += "On day " + std::to_string(day) + " we walked to the café. ";
  return text;
}

TEST(Haystack, HasItsLengthAndEveryNeedleWholeAtItsDepth) {
  for (const std::string& task : task_names()) {
    for (const std::int64_t length : {3000, 40000}) {
      const Puzzle puzzle = make_puzzle(task, 3, length, kMostProbes);
      const std::string text = make_haystack(puzzle, prose(), length, kFourBytesEach);
      EXPECT_GE(kFourBytesEach(text), length) << task;
      EXPECT_LE(kFourBytesEach(text), length + length / 100 + 10) << task;
      EXPECT_TRUE(is_utf8(text));
      for (const Needle& needle : puzzle.needles) {
        ASSERT_EQ(uses_of(needle.text, text), 1) << needle.text;
        const double depth = static_cast<double>(text.find(needle.text)) / static_cast<double>(text.size());
        EXPECT_NEAR(depth, needle.depth, 500.0 / static_cast<double>(length));
      }
      for (const Probe& probe : puzzle.probes)
        EXPECT_TRUE(!probe.answerable || score(text, probe.answers) == 1) << probe.question;
    }
  }
}

TEST(Haystack, SplitsNoCharacterOfATextWithoutSpaces) {
  std::string text;
  for (int i = 0; i < 500; ++i) text += "鯨";
  for (int index = 0; index < 10; ++index)
    EXPECT_TRUE(
        is_utf8(make_haystack(make_puzzle("single", 0, index, 5), text, 1000 + index, kFourBytesEach)));
}

TEST(Haystack, RefusesALengthThatTheNeedlesPass) {
  EXPECT_THROW(require_room(make_puzzle("multi-key", 0, 0, 25), 100, kFourBytesEach, "--length"),
               std::invalid_argument);
}

TEST(Tasks, FollowFromTheSeedAndTryEveryDepth) {
  const auto first = [](std::uint64_t seed, std::int64_t index) {
    return make_puzzle("multi-key", seed, index, 25).needles[0].text;
  };
  EXPECT_EQ(first(1, 0), first(1, 0));
  EXPECT_NE(first(1, 0), first(2, 0));
  EXPECT_NE(first(1, 0), first(1, 1));
  GridRow row;
  for (const Probe& probe : make_puzzle("single", 1, 0, 25).probes)
    row.add({.method = kOurMethod}, {.depth = probe.depth});
  for (const Mean& mean : row.by_depth) EXPECT_EQ(mean.count, 5);
}

TEST(Tasks, TheSoughtWordsAreTheCommonest) {
  for (const char* task : {"common-words", "frequent-words"}) {
    const Puzzle puzzle = make_puzzle(task, 5, 0, 1);
    const std::string text = make_haystack(puzzle, "", 4000, kFourBytesEach);
    std::map<std::string, int> counts;
    for_each_word(text, [&](Extent word) { ++counts[std::string(word.of(text))]; });
    int least_sought = INT_MAX;
    for (const std::string& word : puzzle.probes.at(0).answers)
      least_sought = std::min(least_sought, counts.extract(word).mapped());
    for (const auto& [word, count] : counts) EXPECT_LT(count, least_sought) << task;
  }
}

TEST(Tasks, ARewordedQuestionSharesNoContentWordWithItsFact) {
  static_assert(std::size(kRewordings) == 2 * kMostProbes && std::size(kAttributes) == kMostProbes);
  const std::set<std::string> function_words{"a",  "at", "by",  "for", "in",  "is",  "of",
                                             "on", "s",  "the", "to",  "was", "with"};
  Stemmer stemmer;
  for (const Rewording& pair : kRewordings) {
    std::set<std::string> terms;
    for_each_word(pair.statement,
                  [&](Extent word) { terms.insert(stemmer.term_of(word.of(pair.statement))); });
    for_each_word(pair.question, [&](Extent word) {
      const std::string term = stemmer.term_of(word.of(pair.question));
      EXPECT_TRUE(!terms.contains(term) || function_words.contains(term)) << term << " in " << pair.question;
    });
  }
  std::set<std::string> questions;
  for (const std::uint64_t seed : {0, 1}) {
    for (const Probe& probe : make_puzzle("reworded", seed, 0, 25).probes) questions.insert(probe.question);
  }
  EXPECT_EQ(questions.size(), 50U);
}

TEST(Tasks, UnanswerableQuestionsAreOnTheTextOfSingleAndNoneOfItsOwn) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Puzzle single = make_puzzle("single", seed, 1, 25);
    const Puzzle unanswerable = make_puzzle("unanswerable", seed, 1, 25);
    ASSERT_EQ(make_haystack(single, prose(), 2000, kFourBytesEach),
              make_haystack(unanswerable, prose(), 2000, kFourBytesEach));
    std::set<std::string> questions;
    for (const Probe& probe : single.probes) questions.insert(probe.question);
    for (const Probe& probe : unanswerable.probes)
      EXPECT_TRUE(!probe.answerable && questions.insert(probe.question).second) << probe.question;
  }
}

TEST(Grid, OnlyWhollyRightAnswersCountTowardTrust) {
  GridRow row;
  for (const auto& [marked, doubtful] : {std::pair{1.0, false}, {1.0, true}, {0.5, true}, {0.0, false}})
    row.add({.method = kOurMethod}, {.score = marked, .doubtful = doubtful});
  row.add({.method = kOurMethod}, {.score = 1});
  EXPECT_EQ(row.trusted.percent(), 50);
}

TEST(Score, IsTheShareOfTheAnswersThatArePresent) {
  const std::vector<std::string> answers{"1234567", "ABCDE", "7654321", "FGHIJ"};
  EXPECT_EQ(score("They are abcde and 1234567, or 765432.", answers), 0.5);
  EXPECT_EQ(score("", answers), 0);
}

TEST(Bm25, PutsTheRarestMatchLastAndKeepsToItsBudget) {
  const std::string text =
      prose() + "The lighthouse was painted. " + prose() + "We walked and walked. " + prose();
  const auto search = [&](std::string_view question, std::int64_t budget) {
    std::vector<std::string> found;
    for (const Extent& passage : fill_budget(text, Baselines(text).bm25(question), budget, kFourBytesEach))
      found.emplace(found.begin(), passage.of(text));
    return found;
  };
  const std::vector<std::string> passages = search("Who walks to lighthouses?", 200);
  ASSERT_THAT(passages, ElementsAre("On day 8 we walked to th", HasSubstr("walked"),
                                    HasSubstr("walked and walked"), HasSubstr("lighthouse")));
  EXPECT_THAT(passages.back(), testing::EndsWith("."));
  EXPECT_THAT(search("lighthouse", 10),
              ElementsAre(testing::SizeIs(testing::AllOf(testing::Ge(30), testing::Le(43)))));
}

TEST(WordRecall, GoesByStemsAndHanCharacters) {
  EXPECT_EQ(word_recall("They were RESEARCHING agencies.", "the research of an agency"), 1);
  EXPECT_EQ(word_recall("a studio", "a dance studio"), 0.5);
  EXPECT_EQ(word_recall("是第3名", "第三"), 0.5);
  EXPECT_EQ(word_recall("the", "the"), 0);
}

TEST(Grid, KeepsEachMethodAndDepthApart) {
  GridRow row{"single", 128 << 10};
  row.add({.method = kOurMethod}, {1, 1, 0.1});
  row.add({.method = kOurMethod}, {0, 1, 0.15});
  row.add({.method = kOurMethod}, {0.25, 0.25, 0.99});
  row.add({.method = kBm25Method}, {1, 1, 0.5});
  std::string table = markdown_head() + to_markdown(row);
  std::erase(table, ' ');
  EXPECT_THAT(table, HasSubstr("\n|single|128K|3|50|-|-|-|25|42|75|-|-|100|-|\n"));
}

}  // namespace
}  // namespace longreach::tools
