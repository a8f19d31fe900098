#include "engine/survey.h"

#include <gmock/gmock.h>

#include <numeric>

#include "engine/mapreduce/listing.h"
#include "engine/retrieval/passages.h"
#include "tests/engine/tiny_model.h"

namespace longreach {
namespace {

using testing::ElementsAre;

TEST(Sections, HoldEveryCharacterOnceAndKeepToTheBudget) {
  const std::vector<std::string> bits{
      "word ", "End. ", "\n\n", "é", std::string(300, 'x'), std::string(200, ' ')};
  std::mt19937 generator(4);
  for (int trial = 0; trial < 200; ++trial) {
    std::string text;
    std::vector<Extent> documents;
    for (std::uint32_t left = 1 + generator() % 6; left > 0; --left) {
      const std::int64_t begin = std::ssize(text += "\n");
      text += "a";
      for (std::uint32_t i = generator() % 60; i > 0; --i) text += bits[generator() % bits.size()];
      documents.push_back({begin, std::ssize(text += "z")});
    }
    std::vector<std::int64_t> starts(text.size());
    std::iota(starts.begin(), starts.end(), 0);
    const std::int64_t budget = 64 + generator() % 900;
    std::string read;
    for (const Section& section : cut_sections({text, starts, documents}, budget)) {
      ASSERT_LE(section.back().end - section.front().begin, budget + 3);
      for (const Extent& stretch : section) {
        ASSERT_LT(stretch.begin, stretch.end);
        ASSERT_NE(text[stretch.begin], '\xA9');
        read += stretch.of(text);
      }
    }
    for (std::string* both : {&read, &text})
      std::erase_if(*both, [](char c) { return c == ' ' || c == '\n'; });
    ASSERT_EQ(read, text);
  }
}

TEST(Items, AreLinesWithoutTheirMarkers) {
  EXPECT_THAT(items_of("They are:\n\n1. One. Two.\n- 3 cats\n12) x\n1990 was wet"),
              ElementsAre("One. Two.", "3 cats", "x", "1990 was wet"));
  EXPECT_THAT(items_of("It rained. It froze."), ElementsAre("It rained.", "It froze."));
  EXPECT_TRUE(repeats_itself("1. a\n2. b\n3. a\n4. a\n"));
  EXPECT_FALSE(repeats_itself("1. a\n2. b\n3. a\n4. a"));
}

TEST(Items, NeedEvidence) {
  const std::string text = "The mill was quiet. A wolf took two sheep. The mill was swept.";
  const Evidence evidence(text, {{0, std::ssize(text)}});
  EXPECT_EQ(evidence.source_of(terms_of("A wolf stole two sheep of the mill"))->of(text),
            "A wolf took two sheep.");
  EXPECT_FALSE(evidence.source_of(terms_of("A dragon burned the mill")));
  EXPECT_FALSE(evidence.source_of({}));
}

TEST(Items, AreAskedForInSoManyWords) {
  for (const char* question : {"List the ships.", "Name every port.", "What are all the errors?"})
    EXPECT_TRUE(asks_for_list(question)) << question;
  for (const char* question : {"Summarise all of it.", "What is it all about?", "Is the author a realist?"})
    EXPECT_FALSE(asks_for_list(question)) << question;
  EXPECT_FALSE(asks_for_list("Give an overview of all chapters."));
}

// A text whose tokens are its bytes.
struct Bytes {
  explicit Bytes(std::string all) : text(std::move(all)), starts(text.size()) {
    std::iota(starts.begin(), starts.end(), 0);
  }

  PromptMap map() const { return {text, starts, whole}; }
  std::vector<std::string_view> at(const std::vector<Extent>& extents) const {
    std::vector<std::string_view> texts;
    texts.reserve(extents.size());
    for (const Extent& extent : extents) texts.push_back(extent.of(text));
    return texts;
  }

  std::string text;
  std::vector<std::int64_t> starts;
  Section whole{{0, std::ssize(text)}};
};

Bytes diary() {
  std::string text;
  for (int day = 0; day < 20; ++day) {
    text += fmt::format("We ground {} sacks. ", day);
    if (day == 9) text += "A wolf took two sheep. ";
    if (day == 14) text += "Lightning split an oak. ";
  }
  return Bytes(text + "Done.");
}

TEST(Listing, PassesOverRoutineUnlessTheQuestionNamesIt) {
  const Bytes text = diary();
  std::int64_t passed_over = 0;
  EXPECT_THAT(
      text.at(Listing(text.map(), "List the events.").without_routine(passed_over)),
      ElementsAre("We ground 0 sacks.", "A wolf took two sheep.", "Lightning split an oak.", "Done."));
  EXPECT_EQ(passed_over, 9 * 18 + 10 * 19);
  EXPECT_THAT(text.at(Listing(text.map(), "List the sacks.").without_routine(passed_over)),
              ElementsAre(text.text));
}

TEST(Listing, LooksAgainAtWhatStandsOutAndKeepsTheOrderOfTheText) {
  const Bytes text = diary();
  Listing listing(text.map(), "List the events.");
  EXPECT_FALSE(listing.draws_on(text.whole));
  listing.add(text.whole, {"1. An oak was split\n2. A dragon came\n3. An oak was split\n4. A wolf", true});
  EXPECT_THAT(text.at(listing.overlooked(text.whole)), ElementsAre("A wolf took two sheep."));
  listing.add(listing.overlooked(text.whole), {"A wolf took sheep"});
  EXPECT_TRUE(listing.draws_on(text.whole));
  EXPECT_THAT(listing.items(), ElementsAre(testing::Field(&Listing::Item::text, "A wolf took sheep"),
                                           testing::Field(&Listing::Item::text, "An oak was split")));
}

TEST(Listing, DropsWhatWasCutShortOfASingleLine) {
  const Bytes text = diary();
  Listing listing(text.map(), "List the events.");
  listing.add(text.whole, {"Lightning split an oak. A wolf took", true});
  EXPECT_THAT(listing.items(), ElementsAre(testing::Field(&Listing::Item::text, "Lightning split an oak.")));
}

TEST(Listing, KeepsTheFullestOfItemsThatSayOneThing) {
  const Bytes text = diary();
  Listing listing(text.map(), "List the events.");
  listing.add(text.whole, {"- A wolf\n- A wolf took two sheep\n- The sheep were two\n- Lightning\n- An oak"});
  EXPECT_THAT(listing.items(), ElementsAre(testing::Field(&Listing::Item::text, "A wolf took two sheep"),
                                           testing::Field(&Listing::Item::text, "Lightning"),
                                           testing::Field(&Listing::Item::text, "An oak")));
}

TEST(Edges, AreFoundOnlyIfNothingElseIsAsked) {
  const Bytes log("It began.\nIt went on.\nIt ended.\n");
  EXPECT_EQ(find_edge(log.map(), "Show me the first line of the file.")->of(log.text), "It began.");
  EXPECT_EQ(find_edge(log.map(), "What's the latest entry?")->of(log.text), "It ended.");
  for (const char* other :
       {"What is the last line of the song?", "What came first?", "Show the first and last line."})
    EXPECT_FALSE(find_edge(log.map(), other)) << other;
}

TEST(Subject, IsTheLineOfALogThatSaysTheMostOfAnExchange) {
  const Bytes log("09:01 fan 3 started\n09:02 pump 7 failed\n09:03 pump 8 started\n09:04 door closed");
  const auto subject = [&](std::string_view topic) {
    const auto senses =
        find_query_terms(log.map(), topic, [](std::string_view) { return std::vector<Synonym>(); });
    return find_subject(log.map(), senses, log.whole).value_or(Extent()).of(log.text);
  };
  EXPECT_EQ(subject("and when was that? Which pump failed? Going by the log, pump 7."),
            "09:02 pump 7 failed");
  EXPECT_EQ(subject("and when was that? Who wrote it? Nobody knows."), "");
}

TEST(Survey, ListsNothingThatTheTextDoesNotSay) {
  const test::TinyModel model({.layers = 1});
  std::string text;
  while (text.size() < 3000) text += "Nothing whatever happened. ";
  const Corpus corpus(*model, {{"a", text}}, {});
  EngineOptions options = model.options();
  const std::int64_t tokens = plan_survey(corpus, "List what happened.", options);
  Engine engine(*model, options, tokens);
  const Answer answer = survey(engine, corpus, "List what happened.", [](std::string_view) {});
  EXPECT_EQ(answer.text, "");
  EXPECT_EQ(answer.coverage->sections, 6);  // Of 19 sentences each.
  EXPECT_EQ(answer.coverage->contributing, 0);
}

}  // namespace
}  // namespace longreach
