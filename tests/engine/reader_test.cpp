#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "engine/api/generate.h"
#include "engine/retrieval/passages.h"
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
  EXPECT_EQ(widened("No. Ask Dr. Hill or Mrs. Dale. Go.", "or"), "Ask Dr. Hill or Mrs. Dale.");
  const std::string filler(200, 'x');
  EXPECT_EQ(widened(filler + "\nint a = b;\n" + filler, "="), "int a = b;");
  EXPECT_EQ(widened(filler + " word " + filler, "or"), "word");
  EXPECT_EQ(widened(filler + "é" + filler, "\xA9"), "é");
}

// Sentences of 32 bytes, each byte a token, so that sentence i is block i.
class Passages : public testing::Test {
 protected:
  Passages() {
    for (int i = 0; i < 200; ++i) text_ += fmt::format("This one is sentence number{:03}. ", i);
    text_.pop_back();
    starts_.resize(text_.size());
    std::iota(starts_.begin(), starts_.end(), 0);
    documents_ = {{0, std::ssize(text_)}};
  }

  std::vector<Extent> choose(std::int64_t budget) const {
    return choose_passages({text_, starts_, documents_}, ranked_, budget);
  }

  std::vector<std::string> texts(std::int64_t budget) const {
    std::vector<std::string> all;
    for (const Extent& passage : choose(budget)) all.emplace_back(passage.of(text_));
    return all;
  }

  std::string text_;
  std::vector<std::int64_t> starts_;
  std::vector<Extent> documents_;
  std::vector<std::int64_t> ranked_;
};

TEST_F(Passages, AreReadBestLastAndADocumentAtATime) {
  const std::vector<Extent> documents{{0, 3000}, {3010, 6000}};
  const std::vector<Extent> passages{{0, 10},      {100, 200},   {300, 400},
                                     {3100, 3200}, {4000, 4100}, {5990, 6000}};
  const std::vector<std::int64_t> ranked{150, 4050, 250, 350, 160, 3150};
  EXPECT_THAT(
      reading_order({text_, starts_, documents}, passages, ranked),
      testing::ElementsAre(passages[5], passages[3], passages[4], passages[0], passages[2], passages[1]));
}

TEST_F(Passages, TakesTheEdgesAndTheSentencesAroundAPlace) {
  ranked_ = {50 * 32 + 16};
  EXPECT_THAT(
      texts(600),
      testing::ElementsAre(
          "This one is sentence number000.",
          "This one is sentence number049. This one is sentence number050. This one is sentence number051.",
          "This one is sentence number199."));
}

TEST_F(Passages, OnlyTheBestPlacesAreReadWidely) {
  ranked_ = {20 * 32 + 16, 40 * 32 + 16, 60 * 32 + 16, 80 * 32 + 16};
  const std::vector<std::string> all = texts(600);
  EXPECT_THAT(all, Contains(HasSubstr("number059")));
  EXPECT_THAT(all, Contains("This one is sentence number080."));
}

TEST_F(Passages, StayInOrderWithinTheirDocumentsAndTheBudget) {
  documents_ = {{5, 1000}, {1010, 1040}, {1100, std::ssize(text_)}};
  ranked_.resize(199);
  for (int block = 0; block < 199; ++block) ranked_[block] = block * 32 + 16;
  std::mt19937 generator(2);
  for (int trial = 0; trial < 200; ++trial) {
    std::ranges::shuffle(ranked_, generator);
    const std::int64_t budget = 64 + generator() % 3000;
    std::int64_t total = 0;
    std::int64_t previous_end = 0;
    for (const Extent& passage : choose(budget)) {
      EXPECT_LT(previous_end, passage.begin);
      EXPECT_LT(passage.begin, passage.end);
      EXPECT_TRUE(std::ranges::any_of(
          documents_, [&](Extent in) { return in.begin <= passage.begin && passage.end <= in.end; }));
      total += passage.end - passage.begin;
      previous_end = passage.end;
    }
    EXPECT_LE(total, budget);
    EXPECT_GT(total, budget - 128 - 70);  // The two headings take 70.
  }
  EXPECT_EQ(choose(10000), documents_);
}

std::vector<Token> short_prompt(const Corpus& corpus, std::string_view question) {
  const Transcript& text = corpus.impl();
  return text.query(question).short_prompt(text.model, text, {.order = text.extents});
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
  // The first file's lines are numbered from its third, after two blank ones.
  const Answer answer =
      ask({{"a.txt", "\n\n" + numbered_lines(150)}, {"b.txt", numbered_lines(150)}}, {"Where?"})[0];
  ASSERT_GE(answer.sources.size(), 3);
  EXPECT_EQ(answer.sources.front().file, "a.txt");
  EXPECT_EQ(answer.sources.back().file, "b.txt");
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

TEST_F(ReaderTest, RereadsByDefaultOnlyWhenAttentionPrunes) {
  EXPECT_TRUE(ask({{"short", numbered_lines(20)}}, {"?"})[0].sources.empty());
  EXPECT_FALSE(ask({{"long", numbered_lines(200)}}, {"?"})[0].sources.empty());
  options_.attention.mode = AttentionMode::kDense;
  EXPECT_TRUE(ask({{"long", numbered_lines(200)}}, {"?"})[0].sources.empty());
  reader_.reread = 300;
  EXPECT_FALSE(ask({{"long", numbered_lines(200)}}, {"?"})[0].sources.empty());
  options_.attention.mode = AttentionMode::kSparse;
  reader_.reread = 0;
  EXPECT_TRUE(ask({{"long", numbered_lines(200)}}, {"?"})[0].sources.empty());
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
    const Corpus corpus(*model_, {{"text", numbered_lines(200)}}, reader_);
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

TEST_F(ReaderTest, AChainOfFactsIsRereadWhole) {
  std::string text;
  for (const char* fact :
       {"Box ZED is inside box YAK.", "The gem is in box WOK.", "Box YAK is inside box WOK."})
    text += numbered_lines(40) + fact + '\n';
  for (int i = 0; i < 9; ++i) text += fmt::format("The box is box number{}.\n", i) + numbered_lines(10);
  reader_.reread = 900;
  EXPECT_THAT(ask({{"text", text}}, {"Which box has the gem?"})[0].sources,
              Contains(testing::Field(&Source::text, HasSubstr("ZED"))));
}

TEST_F(ReaderTest, HeadingsCountTowardWhatIsReread) {
  std::vector<Document> documents;
  documents.reserve(60);
  for (int i = 0; i < 60; ++i) documents.push_back({fmt::format("{:x>60}", i), "Hi."});
  const Answer answer = ask(documents, {"?"})[0];
  EXPECT_GE(answer.sources.size(), 2);
  EXPECT_LE(answer.sources.size(), 512 / 70 + 1);
}

TEST_F(ReaderTest, TheEndOfTheTextIsRereadOnTheSmallestBudget) {
  reader_.reread = 64;
  EXPECT_THAT(ask({{"text", numbered_lines(200)}}, {"?"})[0].sources.back().text,
              testing::EndsWith("200 is here."));
}

TEST_F(ReaderTest, NothingPassesTheTrainedLengthSilently) {
  const std::vector<Document> text{{"text", numbered_lines(100)}};
  ask(text, {"?"});
  EXPECT_EQ(warnings_, "");
  ask(text, {std::string(700, 'q')});
  EXPECT_THAT(warnings_, HasSubstr("shorter question"));
  options_.attention.mode = AttentionMode::kDense;
  ask(text, {"?"});
  EXPECT_THAT(warnings_, HasSubstr("Add --reread 512"));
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
