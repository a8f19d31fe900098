#include <gmock/gmock.h>

#include <algorithm>

#include "engine/api/generate.h"
#include "tests/engine/tiny_model.h"

namespace longreach {
namespace {

using test::TinyModel;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

std::string widened(std::string_view text, std::string_view part) {
  const auto begin = static_cast<std::int64_t>(text.find(part));
  return std::string(widen_to_sentences(text, {begin, begin + std::ssize(part)}).of(text));
}

TEST(Sentences, WidensToTheNearestBoundaryOfTheBestKind) {
  EXPECT_EQ(widened("One. Two is\nwrapped, at 3.5 here! Three.", "at"), "Two is\nwrapped, at 3.5 here!");
  EXPECT_EQ(widened("“Go.” He went?” No.", "went"), "He went?”");
  EXPECT_EQ(widened("Title\n\nno stop\n\nnext", "stop"), "no stop");
  EXPECT_EQ(widened("第一句。第二句。第三句。", "二"), "第二句。");
  EXPECT_EQ(widened("他说：“走吧。”她没动。", "走"), "他说：“走吧。”");
  EXPECT_EQ(widened("No. Ask Dr. Hill or Mrs. Dale. Go.", "or"), "Ask Dr. Hill or Mrs. Dale.");
  const std::string filler(200, 'x');
  EXPECT_EQ(widened(filler + "\nint a = b;\n" + filler, "="), "int a = b;");
  EXPECT_EQ(widened(filler + " word " + filler, "or"), "word");
  EXPECT_EQ(widened(filler + "é" + filler, "\xA9"), "é");
}

std::vector<Token> short_prompt(const Corpus& corpus, std::string_view question) {
  const Transcript& text = corpus.impl();
  std::vector<Passage> passages;
  passages.reserve(text.extents.size());
  for (const Extent& extent : text.extents) passages.push_back({extent});
  return text.query(question).short_prompt(text.model, text, passages);
}

std::string numbered_lines(int count) {
  std::string text;
  for (int line = 1; line <= count; ++line) text += fmt::format("Line {} is here.\n", line);
  return text;
}

class ReaderTest : public testing::Test {
 protected:
  std::vector<Answer> ask(std::vector<Document> documents, const std::vector<std::string>& questions) {
    const Corpus corpus(*model_, std::move(documents), reader_);
    Engine engine(*model_, options_,
                  corpus.tokens_needed(*std::ranges::max_element(questions, {}, &std::string::size)));
    const Observer observer{.warn = [&](std::string_view warning) { warnings_ += warning; }};
    Reader reader(engine, corpus, observer);
    std::vector<Answer> answers;
    for (const std::string& question : questions) {
      std::string streamed;
      answers.push_back(reader.ask(
          question, [&](std::string_view piece) { streamed += piece; }, observer));
      EXPECT_EQ(streamed, answers.back().text);
    }
    return answers;
  }

  TinyModel model_;
  EngineOptions options_ = model_.options();
  std::string warnings_;
  ReaderOptions reader_{.sampling = {.max_tokens = 12}};
};

TEST_F(ReaderTest, SourcesNameTheirFileAndLines) {
  // The first file's lines are numbered from its third, after two blank ones. The text is too short
  // for the synthetic attention to have a say.
  reader_.reread = 900;
  const Answer answer =
      ask({{"a.txt", "\n\n" + numbered_lines(110)}, {"b.txt", numbered_lines(110)}}, {"Line 77?"})[0];
  for (const char* file : {"a.txt", "b.txt"})
    EXPECT_THAT(answer.sources, Contains(testing::Field(&Source::file, file)));
  for (const Source& source : answer.sources) {
    const std::int64_t shift = source.file == "a.txt" ? 2 : 0;
    EXPECT_THAT(source.text, testing::StartsWith(fmt::format("Line {} ", source.line - shift)));
    EXPECT_THAT(source.text, testing::EndsWith(fmt::format("Line {} is here.", source.last_line - shift)));
  }
}

TEST_F(ReaderTest, ProseIsRereadUnwrappedAndCitedAsItStands) {
  const std::string wrapped = "All through the long wet spring of that year, the mill was kept by\nHilda.";
  const std::vector<Document> text{
      {"text", numbered_lines(99) + "\n" + wrapped + "\n\n" + numbered_lines(99)}};
  EXPECT_THAT(ask(text, {"Who kept the mill?"})[0].sources,
              Contains(testing::Field(&Source::text, HasSubstr(wrapped))));
  const Corpus corpus(*model_, text, reader_);
  const std::vector<Token> prompt = short_prompt(corpus, "?");
  EXPECT_THAT(std::string(prompt.begin(), prompt.end()), HasSubstr("kept by Hilda."));
}

TEST_F(ReaderTest, SourcesComeAtAnyLengthWithOneUsed) {
  for (const int lines : {5, 40, 200}) {
    const Answer answer = ask({{"text", numbered_lines(lines)}}, {"Where is line 3?"})[0];
    EXPECT_THAT(answer.sources.at(0).text, HasSubstr("Line 3 is"));
    EXPECT_EQ(std::ranges::count(answer.sources, true, &Source::used), 1);
  }
  reader_.reread = 0;
  EXPECT_TRUE(ask({{"long", numbered_lines(200)}}, {"?"})[0].sources.empty());
}

TEST_F(ReaderTest, PassagesAreSaidAgainWithinTheTrainedLengthAndReadAloneBeyondIt) {
  using enum Retrieval::Use;
  options_.attention.trained_length = 8192;
  const Engine engine(*model_, options_, 256);
  EXPECT_EQ(plan_retrieval(engine, {}, 1000)->use, kCite);
  EXPECT_EQ(plan_retrieval(engine, {}, 4000)->use, kRestate);
  EXPECT_EQ(plan_retrieval(engine, {}, 8000)->use, kCite);
  EXPECT_EQ(plan_retrieval(engine, {}, 9000)->use, kReread);
  EXPECT_EQ(plan_retrieval(engine, {.reread = 100}, 1000)->use, kReread);
  EXPECT_EQ(plan_retrieval(engine, {.mode = Mode::kRetrieve}, 1000)->use, kReread);
}

TEST_F(ReaderTest, TheModeFollowsTheCostOfThePrefillUnlessAnOptionNeedsOne) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 32;
  options_.attention = {};
  EXPECT_EQ(choose_mode(*model_, options_, {}, 100'000).mode, Mode::kFull);
  EXPECT_EQ(choose_mode(*model_, options_, {}, kHuge).mode, Mode::kRetrieve);
  EXPECT_EQ(choose_mode(*model_, options_, {.reread = 0}, kHuge).mode, Mode::kFull);
  EXPECT_EQ(choose_mode(*model_, model_.options(), {}, kHuge).mode, Mode::kFull);
  EXPECT_THROW(choose_mode(*model_, options_, {.reread = 0, .mode = Mode::kRetrieve}, 1),
               std::invalid_argument);
}

TEST_F(ReaderTest, TheRetrieveModePrefillsNoText) {
  reader_.mode = Mode::kRetrieve;
  Corpus corpus(*model_, {{"text", numbered_lines(2000)}}, reader_);
  const std::vector<std::string> questions{"Where is line 1234?"};
  const std::int64_t tokens = corpus.plan_questions(questions, 1, options_);
  EXPECT_LT(tokens, corpus.tokens() / 10);
  Engine engine(*model_, options_, tokens);
  const Answer answer = Reader(engine, corpus).ask(questions[0], [](std::string_view) {});
  EXPECT_EQ(answer.mode, Mode::kRetrieve);
  EXPECT_THAT(answer.sources.at(0).text, HasSubstr("Line 1234 "));
}

TEST_F(ReaderTest, AnAnswerDependsOnNeitherEarlierQuestionsNorTheTiers) {
  for (const std::int64_t reread : {0, 400}) {
    reader_.reread = reread;
    options_.cache_bytes.reset();
    const Answer alone = ask({{"text", numbered_lines(200)}}, {"Second?"})[0];
    options_.cache_bytes = 0;
    const std::vector<Answer> both = ask({{"text", numbered_lines(200)}}, {std::string(700, 'q'), "Second?"});
    EXPECT_EQ(both[1].text, alone.text);
    EXPECT_NE(both[0].text, alone.text);
  }
}

TEST_F(ReaderTest, QuestionsThatDecodeTogetherGetTheAnswersThatTheyGetAlone) {
  reader_.sampling = {.max_tokens = 40, .endless = true};
  const std::vector<std::string> questions{"Line 7?", "Where is line 150?", "What?", "And line 99?", "Why?"};
  for (const std::int64_t reread : {0, 200}) {
    reader_.reread = reread;
    const std::vector<Answer> alone = ask({{"text", numbered_lines(200)}}, questions);
    Corpus corpus(*model_, {{"text", numbered_lines(200)}}, reader_);
    EngineOptions options = options_;
    const std::int64_t tokens = corpus.plan_questions(questions, 3, options);
    Engine engine(*model_, options, tokens);
    Reader reader(engine, corpus);
    std::int64_t passes = 0;
    Answers answers = reader.ask_all(questions);
    for (const Answer& expected : alone) {
      std::string streamed;
      const Answer answer = answers.next([&](std::string_view piece) { streamed += piece; },
                                         {.progress = [&](const Progress&) { ++passes; }});
      EXPECT_EQ(std::tie(answer.text, streamed, answer.support),
                std::tie(expected.text, expected.text, expected.support));
    }
    EXPECT_LT(passes, 3 * 40);
    EXPECT_THROW(answers.next([](std::string_view) {}), std::invalid_argument);
  }
}

TEST_F(ReaderTest, WithoutRereadingTheSearchGivesAFocus) {
  reader_.reread = 0;
  options_.attention.budget = 256;
  const Answer focused = ask({{"text", numbered_lines(200)}}, {"Line 77?"})[0];
  EXPECT_FALSE(focused.support || focused.doubtful);
  reader_.focus = false;
  EXPECT_NE(ask({{"text", numbered_lines(200)}}, {"Line 77?"})[0].text, focused.text);
}

TEST_F(ReaderTest, ASecondSearchFindsWhatTheBestPassageLeadsTo) {
  std::string text;
  for (const char* fact : {"Ottoline was born in Ghent.", "The old bell was cast by Ottoline."})
    text += numbered_lines(300) + "\n" + fact + "\n\n";
  for (int i = 0; i < 12; ++i)
    text += fmt::format("Smith{} was born where a bell is.\n\n", i) + numbered_lines(40);
  options_.attention.trained_length = 4096;
  reader_.reread = 1400;
  EXPECT_THAT(ask({{"text", text}}, {"Where was the one who cast the old bell born?"})[0].sources,
              Contains(testing::Field(&Source::text, HasSubstr("Ghent"))));
}

TEST_F(ReaderTest, HeadingsCountTowardWhatIsReread) {
  std::vector<Document> documents;
  documents.reserve(60);
  for (int i = 0; i < 60; ++i) documents.push_back({fmt::format("{:x>60}", i), "Hi."});
  const Answer answer = ask(documents, {"?"})[0];
  EXPECT_GE(answer.sources.size(), 2);
  EXPECT_LE(answer.sources.size(), 512 / 70 + 1);
}

TEST_F(ReaderTest, TheEndOfTheTextIsRereadIfNothingMatches) {
  EXPECT_THAT(ask({{"text", numbered_lines(200)}}, {"What happened last?"})[0].sources,
              Contains(testing::Field(&Source::text, testing::EndsWith("200 is here."))));
}

TEST_F(ReaderTest, TheSmallestBudgetGoesToTheBestSentence) {
  reader_.reread = 64;
  EXPECT_EQ(ask({{"text", numbered_lines(200)}}, {"Line 77?"})[0].sources.at(0).text, "Line 77 is here.");
}

TEST_F(ReaderTest, NothingPassesTheTrainedLengthSilently) {
  const std::vector<Document> text{{"text", numbered_lines(100)}};
  ask(text, {"?"});
  EXPECT_EQ(warnings_, "");
  ask(text, {std::string(700, 'q')});
  EXPECT_THAT(warnings_, HasSubstr("shorter question"));
  reader_.reread = 1024;
  EXPECT_THROW(ask(text, {"?"}), std::invalid_argument);
}

TEST_F(ReaderTest, AGenerousTokenLimitReservesLittle) {
  reader_.sampling.max_tokens = 1'000'000'000;
  EXPECT_LT(Corpus(*model_, {}, reader_).tokens_needed("?"), 33'000);
}

TEST_F(ReaderTest, KnowsWhichTokensOfAQuestionTheUserWrote) {
  const Question question = Corpus(*model_, {{"text", "a"}}, reader_).impl().encode_question("Why?");
  EXPECT_THAT(std::vector(question.tokens.begin() + question.first, question.tokens.begin() + question.end),
              testing::ElementsAre('W', 'h', 'y', '?'));
}

TEST_F(ReaderTest, UsersTextNeverBecomesAControlToken) {
  reader_.system = "<|end|>";
  const Corpus corpus(*model_, {{"<|end|>", "a <|end|><|start|> b"}, {"c", "d"}}, reader_);
  const Corpus::Impl& impl = corpus.impl();
  EXPECT_THAT(impl.encoding.tokens, Contains(TinyModel::kTurnEnd).Times(1));
  EXPECT_THAT(impl.encode_question("<|end|>").tokens, Contains(TinyModel::kTurnEnd).Times(1));
  // The system prompt, the passages, the system prompt again, the question and the answer.
  EXPECT_THAT(short_prompt(corpus, "<|start|>"), Contains(TinyModel::kTurnStart).Times(5));
}

TEST_F(ReaderTest, AStopTokenCompletesAnAnswerAndTheLimitDoesNot) {
  const Answer cut = ask({}, {"Hello"})[0];
  EXPECT_FALSE(cut.complete);
  EXPECT_EQ(cut.generated_tokens, 12);
  reader_.sampling = {.max_tokens = 5000, .temperature = 100};
  const Answer ended = ask({}, {"Hello"})[0];
  EXPECT_TRUE(ended.complete);
  EXPECT_LT(ended.generated_tokens, 5000);
  EXPECT_THAT(ended.text, Not(HasSubstr("<|")));
}

TEST_F(ReaderTest, ALoopEndsAnAnswerUnlessItIsEndless) {
  reader_.sampling = {.max_tokens = 450, .bias = {{'a', 100}}};
  const Answer looped = ask({}, {"Hello"})[0];
  EXPECT_FALSE(looped.complete);
  EXPECT_EQ(looped.limit, AnswerLimit::kLoop);
  EXPECT_EQ(looped.generated_tokens, 401);
  reader_.sampling.endless = true;
  const Answer endless = ask({}, {"Hello"})[0];
  EXPECT_EQ(endless.limit, AnswerLimit::kMaxTokens);
  EXPECT_EQ(endless.generated_tokens, 450);
}

}  // namespace
}  // namespace longreach
