#include "engine/survey.h"

#include <gmock/gmock.h>

#include <numeric>

#include "engine/api/map_reduce.h"
#include "engine/mapreduce/counting.h"
#include "engine/mapreduce/listing.h"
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

// A text whose tokens are its bytes.
struct Bytes {
  explicit Bytes(std::string all) : text(std::move(all)), starts(text.size()) {
    std::iota(starts.begin(), starts.end(), 0);
  }

  PromptMap map() const { return {text, starts, whole}; }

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

TEST(Listing, KeepsWhatTheTextBearsOutInItsOrder) {
  const Bytes text = diary();
  Listing listing(text.map(), "List the events.");
  EXPECT_FALSE(listing.draws_on(text.whole));
  listing.add(text.whole, {"1. An oak was split\n2. A dragon came\n3. An oak was split\n4. A wolf", true});
  listing.add(text.whole, {"A wolf took sheep"});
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

TEST(Counting, MatchesWholeWordsInTheirCaseBeforeAnythingLooser) {
  const Bytes log("ERROR 404 on db2\nerror 4040 on db2\n\nERROR ERROR on web\n找不到文件，找不到");
  const auto counted = [&](const Filter& filter, std::string_view question = "How many?") {
    return describe_tally(tally(log.map(), filter), question);
  };
  EXPECT_EQ(counted({"404"}), R"(1 of 4 lines has "404".)");
  EXPECT_EQ(counted({"ERROR"}), R"("ERROR" occurs 3 times, on 2 lines.)");
  EXPECT_EQ(counted({"Error", "db2"}), R"(2 of 4 lines have "Error" and "db2".)");
  EXPECT_EQ(counted({"40"}), R"(0 of 4 lines have "40".)");
  EXPECT_EQ(counted({"db"}), R"(2 of 4 lines have "db".)");
  EXPECT_EQ(counted({"web errors"}), R"(1 of 4 lines has "web" and "error".)");
  EXPECT_EQ(counted({"disk"}), R"(0 of 4 lines have "disk".)");
  EXPECT_EQ(counted({}), "4 lines, without blank ones.");
  EXPECT_EQ(counted({"找不到"}, "几次？"), "“找不到”出现 2 次，分布在 1 行。");
}

TEST(Counting, ReadsAReplyUpToItsQuote) {
  EXPECT_EQ(parse_filter(R"(a b #: # c" log)"), Filter({"a b", "c"}));
  EXPECT_EQ(parse_filter("\""), Filter());
  EXPECT_EQ(parse_filter("->\""), Filter({"->"}));
  for (const char* other : {"?\"", "cut", "a\nb\""}) EXPECT_EQ(parse_filter(other), std::nullopt) << other;
}

TEST(Counting, ShowsEachKindOfLineOnceWithoutItsNumbers) {
  const Bytes log("09:01 pump 7 failed\n09:02:33 fan ok\n09:03 fan ok\n09:04 pump 8 failed");
  EXPECT_EQ(filter_request(log.map(), "Pump 8?").chat.messages.end()[-2].content,
            "# pump 8 failed\n# pump # failed\n# fan ok\n\nPump 8?");
}

TEST(Counting, ShowsTheCodesThatTellKindsApart) {
  std::string lines;
  for (int i = 0; i < 30; ++i) {
    lines += "10.0.0." + std::to_string(100 + i % 2) + " app[" + std::to_string(811 + i % 2) +
             "] port 8080 status " + (i == 7 ? "404" : "200") + " size " + std::to_string(500 + i) + "\n";
  }
  const Bytes log(lines);
  EXPECT_EQ(filter_request(log.map(), "Missing?").chat.messages.end()[-2].content,
            "# app[#] port # status 200 size #\n# app[#] port # status 404 size #\n\nMissing?");
}

// It gives every request the same reply, and keeps their prompts.
class ScriptedRunner final : public Runner {
 public:
  explicit ScriptedRunner(std::string reply) : reply_(std::move(reply)) {}

  bool wants_more(std::size_t /*pending*/) const override { return true; }
  void submit(EngineRequest request, std::shared_ptr<OutputQueue> output) override {
    prompts.emplace_back(request.suffix.begin(), request.suffix.end());
    output->count({.generated_tokens = std::ssize(reply_) + 1});
    output->post({.text = reply_, .finish = Finish::kStop});
  }
  std::vector<Update> work(OutputQueue& awaited, const Observer& /*observer*/) override {
    return awaited.collect({});
  }
  void fail_all(const std::exception_ptr& /*failure*/) override {}

  std::vector<std::string> prompts;

 private:
  std::string reply_;
};

class Surveying : public testing::Test {
 protected:
  Answer run(Intent intent, ScriptedRunner& runner, std::int64_t limit = 1000) const {
    const Corpus corpus(*model_, {{"a", diary().text}}, {.reread = 128, .whole_max_tokens = limit});
    Query query = corpus.impl().query("Do it.");
    query.topic.intent = intent;
    std::string streamed;
    Answer answer = run_survey(survey_on(corpus.impl(), query, 1024), runner,
                               [&](std::string_view piece) { streamed += piece; }, {})
                        .answer;
    EXPECT_EQ(streamed, answer.text);
    return answer;
  }

  test::TinyModel model_{{.layers = 1}};
};

TEST_F(Surveying, ASummaryIsMadeOfNotesOnEverySection) {
  ScriptedRunner runner("Noted.");
  EXPECT_EQ(run(Intent::kSummary, runner).coverage->sections, 4);
  for (int day = 0; day < 20; ++day)
    EXPECT_THAT(runner.prompts,
                testing::Contains(testing::HasSubstr(fmt::format("ground {} sacks", day))).Times(1));
  EXPECT_THAT(runner.prompts.back(), testing::HasSubstr("Noted.\n\nNoted.\n\nNoted.\n\nNoted."));
}

TEST_F(Surveying, AListHasNothingThatTheTextDoesNotSay) {
  ScriptedRunner runner("- A wolf\n- A dragon");
  const Answer answer = run(Intent::kList, runner);
  EXPECT_EQ(answer.text, "- A wolf");
  EXPECT_EQ(answer.sources.at(0).text, "A wolf took two sheep.");
  EXPECT_EQ(answer.coverage->contributing, 1);
}

TEST_F(Surveying, ACountIsMadeInCodeOrElseOfAList) {
  ScriptedRunner filtering("sacks\"");
  EXPECT_EQ(run(Intent::kCount, filtering).text, R"("sacks" occurs 20 times, on 1 line.)");
  EXPECT_EQ(filtering.prompts.size(), 1);
  ScriptedRunner listing("- A wolf\n- Lightning");
  EXPECT_EQ(run(Intent::kCount, listing).text, "2:\n- A wolf\n- Lightning");
}

TEST_F(Surveying, ARewritingThatIsCutSaysHowFarItCame) {
  ScriptedRunner runner("Wort.");
  const Answer whole = run(Intent::kRewrite, runner);
  EXPECT_EQ(whole.text, "Wort.\n\nWort.\n\nWort.\n\nWort.");
  EXPECT_TRUE(whole.complete);
  EXPECT_EQ(whole.coverage->tokens, whole.context_tokens);
  const Answer cut = run(Intent::kRewrite, runner, 10);
  EXPECT_EQ(cut.text, "Wort.\n\nWort.");
  EXPECT_FALSE(cut.complete);
  EXPECT_LT(cut.coverage->tokens, cut.context_tokens * 2 / 3);
}

TEST_F(Surveying, ItsPlanHasRoomForIt) {
  std::string text;
  while (text.size() < 3000) text += "Nothing whatever happened. ";
  const Corpus corpus(*model_, {{"a", text}}, {.sampling = {.max_tokens = 20}});
  EngineOptions options = model_.options();
  const std::int64_t tokens = plan_survey(corpus, "What happened?", options);
  Engine engine(*model_, options, tokens);
  EXPECT_EQ(survey(engine, corpus, "What happened?", [](std::string_view) {}).coverage->sections, 6);
}

}  // namespace
}  // namespace longreach
