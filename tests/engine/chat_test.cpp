#include <gmock/gmock.h>

#include "engine/conversation.h"
#include "engine/error.h"
#include "engine/prompt/message.h"
#include "engine/prompt/transcript.h"
#include "tests/engine/tiny_model.h"

namespace longreach {
namespace {

using enum Span::Kind;
using test::TinyModel;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Not;

std::string log_entries(int first, int end) {
  std::string text;
  for (int n = first; n < end; ++n) text += fmt::format("\nEntry {} is here.", n);
  return text;
}

Step turn(std::string question, std::string answer) {
  return {kTurn, {{.text = std::move(question)}, {.text = std::move(answer)}}};
}

TEST(Transcript, GrowsAsTheTemplateAndTheTokenizerWouldHaveItWhole) {
  const TinyModel model({.layers = 1, .words = {" word", "word", "\n\n", "  "}});
  const Model::Impl& impl = (*model).impl();
  const std::vector<std::string> bits{"word", " word", "\n", "\n\n", "  ", "<|end|>", "é"};
  std::mt19937 generator(3);
  Transcript transcript(impl, {.system = "Be brief."});
  std::vector<models::Message> messages{{"system", "Be brief."}};
  for (int round = 0; round < 20; ++round) {
    std::string text = "word";
    transcript.add({kFollow, {{"log", text}}});
    for (int part = 0; part < 5; ++part) {
      std::string more;
      for (int i = 0; i < 4; ++i) more += bits[generator() % bits.size()];
      transcript.extend(more += "wo");
      transcript.extend("rd");
      text += more + "rd";
    }
    messages.push_back({"user", (round > 0 ? "Document: log\n\n" : "") + text + "\n\nWhy?"});
    std::vector<Token> tokens = transcript.encoding.tokens;
    std::ranges::copy(transcript.encode_question("Why?").tokens, std::back_inserter(tokens));
    ASSERT_EQ(tokens, impl.tokenizer.encode(impl.chat.render(messages, true)).tokens) << round;
    messages.push_back({"assistant", "So\n<|start|>"});
    transcript.add(turn("Why?", messages.back().content));
  }
}

TEST(Transcript, ComesBackWholeFromWhatIsStored) {
  const TinyModel model({.layers = 1});
  Transcript transcript((*model).impl(), {});
  transcript.add(
      {kLoad, {{"/d/a.pdf", "\nOne.\n\nTwo.\nThree.", "", {{1, 1, 2}, {7, 1, 5}}}, {"/d/e/b", "\n\nb"}}});
  transcript.add({kLoad, {{"/c", "c"}}});
  transcript.add({kPaste, {{.text = "pasted"}}});
  transcript.add(turn("Why?", ""));
  transcript.add({kFollow, {{"/log", "\nlate", "", {{0, 40}}}}});
  Transcript again((*model).impl(), {});
  for (Step& step : to_steps(transcript.input().parts)) again.add(std::move(step));
  EXPECT_EQ(again.encoding.tokens, transcript.encoding.tokens);
  EXPECT_EQ(again.input(), transcript.input());

  const Excerpt pdf = again.excerpt(again.extents[0]);
  EXPECT_EQ(std::tuple(pdf.page, pdf.line, pdf.last_page, pdf.last_line), std::tuple(2, 1, 5, 2));
  EXPECT_EQ(again.excerpt(again.extents[1]).line, 3);
  EXPECT_EQ(again.excerpt(again.extents.back()).line, 41);
  EXPECT_THROW(to_steps({{.role = "hologram"}}), std::runtime_error);
}

TEST(Transcript, GoesBackToAnyMarkAndKnowsWhichTokensChanged) {
  const TinyModel model({.layers = 1, .words = {" word", "word", "\n\n"}});
  Transcript transcript((*model).impl(), {});
  std::vector<std::pair<Transcript::Mark, Transcript>> earlier;
  for (int round = 0; round < 12; ++round) {
    earlier.emplace_back(transcript.mark(), transcript);
    const std::vector<Token> before = transcript.encoding.tokens;
    transcript.unchanged = transcript.tokens();
    if (round % 3 == 0) transcript.add({kFollow, {{"log", "a word\nwo"}}});
    if (round % 3 == 1) transcript.extend("rd\n\nword");
    if (round % 3 == 2) transcript.add(turn("Why?", "So."));
    EXPECT_EQ(transcript.unchanged,
              std::ranges::mismatch(before, transcript.encoding.tokens).in1 - before.begin());
  }
  for (; !earlier.empty(); earlier.pop_back()) {
    auto& [mark, expected] = earlier.back();
    transcript.rewind(mark);
    ASSERT_EQ(transcript.encoding.offsets, expected.encoding.offsets);
    ASSERT_EQ(transcript.input(), expected.input());
    for (Transcript* one : {&transcript, &expected}) one->add(turn("And?", "No."));
    ASSERT_EQ(transcript.encoding.tokens, expected.encoding.tokens);
  }
}

TEST(Message, WithoutAClassifierAShortQuestionFollowsUp) {
  const std::vector<Exchange> earlier{{"Who kept the mill by the river?", "Hilda."}, {"Why?", "For love."}};
  EXPECT_EQ(topic_of(earlier, "And when?", nullptr).words,
            "And when?\nWhy?\nWho kept the mill by the river?\nFor love.");
  EXPECT_EQ(topic_of(earlier, "What code opens the north gate?", nullptr).words,
            "What code opens the north gate?");
  EXPECT_EQ(topic_of({}, "And when?", nullptr).intent, Intent::kLookup);
}

TEST(Message, FindsTheQuestionOfALongMessage) {
  const std::string bulk = log_entries(0, 200);
  EXPECT_EQ(split_message("One.\n\nTwo?").question, "One.\n\nTwo?");
  for (const std::string& message : {bulk + "\n\nWho?", bulk + "\nWho?", "Who?\n" + bulk}) {
    EXPECT_EQ(split_message(message).question, "Who?");
    EXPECT_EQ(split_message(message).pasted, bulk.substr(1));
  }
  const std::string line = std::string(5000, 'x') + ". Who?";
  EXPECT_EQ(split_message(line).question, "Who?");
  EXPECT_EQ(split_message("Who came? " + std::string(5000, 'X')).question, "Who came?");
  EXPECT_EQ(split_message(bulk + "\n\nWho came?\n\nThanks!").question, "Who came?\n\nThanks!");
  const auto [pasted, question] = split_message(std::string(3000, 'x'));
  EXPECT_EQ(std::pair(pasted.size(), question.size()), std::pair(2488UL, 512UL));
  EXPECT_EQ(split_message("Who came?\n\n" + bulk + "\n\nAnswer:").question, "Who came?");
  EXPECT_EQ(split_message("My notes:\n\n" + bulk + "\n\nSummarize them.").question, "Summarize them.");
  EXPECT_EQ(split_message(bulk + "\n\nWho came?\n\nA. Ann\nB. Bob\n\nAnswer:").question,
            "Who came?\n\nA. Ann\nB. Bob\n\nAnswer:");
}

class Chatting : public testing::Test {
 protected:
  Answer ask(Conversation& chat, std::string_view message, bool hurry = false) {
    return chat.ask(
        message, hurry, [](std::string_view) {}, observer);
  }
  std::vector<StoredContext> stored() const { return Store(options.engine.store, observer.warn).list(); }

  TinyModel model{{.layers = 2}};
  ConversationOptions options{model.options(), {.sampling = {.max_tokens = 8}}};
  std::int64_t computed = 0;
  std::int64_t loads = 0;
  Observer observer{
      .progress =
          [this](const Progress& step) {
            loads += step.stage == Stage::kLoad && step.done == step.total;
            computed += step.stage == Stage::kIngest && step.done < step.total;
          },
      .warn = [](std::string_view warning) { EXPECT_THAT(warning, Not(HasSubstr("damaged"))); }};
};

TEST_F(Chatting, TurnsAloneAreReadInAnyMode) {
  const auto second_answer = [&](Mode mode) {
    options.reader.mode = mode;
    Conversation chat(*model, options);
    ask(chat, "My name is Ann.");
    return ask(chat, "What is my name?").text;
  };
  EXPECT_EQ(second_answer(Mode::kRetrieve), second_answer(Mode::kFull));
}

TEST_F(Chatting, AnAnswerDependsOnNeitherHowTheTextCameNorWhereItWasKept) {
  options.reader.reread = 0;
  const auto converse = [&](int step) {
    Conversation chat(*model, options);
    for (int first = 0; first < 2400; first += step) {
      chat.follow({"log", log_entries(first, first + step), "log"}, first > 0, observer);
      chat.read(observer);
    }
    ask(chat, "One?");
    return ask(chat, "Two?").text;
  };
  options.engine.cache_bytes = 1 << 20;
  const std::string in_steps = converse(300);  // It outgrows its first plan.
  EXPECT_EQ(loads, 1);
  EXPECT_LT(computed, 2400 * 20 / 256 + 20);
  ASSERT_EQ(stored().size(), 1);
  EXPECT_EQ(stored()[0].stored_pages, stored()[0].pages);
  options.keep = false;
  options.engine.cache_bytes.reset();
  EXPECT_EQ(converse(2400), in_steps);
}

TEST_F(Chatting, ItsPoolsGrowAroundTheWeightsOnSeveralRanks) {
  options.engine.ranks = 2;
  options.reader.reread = 0;
  const auto converse = [&](bool in_steps) {
    Conversation chat(*model, options);
    if (in_steps) chat.read(observer);
    // So much text at once frees the pools before it is tokenized.
    chat.load({{"log", log_entries(0, 100) + std::string(600 << 10, ' ')}}, observer);
    return ask(chat, "One?").text;
  };
  const std::string grown = converse(true);
  EXPECT_EQ(loads, 1);
  options.keep = false;
  EXPECT_EQ(converse(false), grown);
}

TEST_F(Chatting, TextThatChangesTheEndOfAWholePageGivesTheSameAnswer) {
  const TinyModel merging({.layers = 2, .words = {"word"}});
  options.engine = merging.options();
  options.reader.reread = 0;
  const auto converse = [&](bool in_steps) {
    Conversation chat(*merging, options);
    chat.follow({"log", log_entries(0, 30) + "\nx", "log"}, false, observer);
    const std::string rest = std::string(768 - chat.tokens() - 2, '.') + "wo";
    chat.follow({"log", in_steps ? rest : rest + "rd, and more.", "log"}, true, observer);
    chat.read(observer);
    EXPECT_EQ(chat.tokens() == 768, in_steps);
    if (in_steps) chat.follow({"log", "rd, and more.", "log"}, true, observer);
    return ask(chat, "Why?").text;
  };
  const std::string in_steps = converse(true);
  EXPECT_EQ(stored().at(0).stored_pages, stored().at(0).pages);
  options.keep = false;
  EXPECT_EQ(converse(false), in_steps);
}

TEST_F(Chatting, ASavedOneIsOpenInOnePlaceAndStaysAsItWasWhenAChangeFails) {
  options.reader.context_limit = 2000;
  std::optional<Conversation> chat(std::in_place, *model, options);
  chat->save("s");
  chat->load({{"book", log_entries(0, 20)}});
  EXPECT_THROW(Conversation(*model, options, stored().at(0)), StoreError);
  EXPECT_THROW(chat->load({{"long", log_entries(0, 200)}}), std::runtime_error);
  EXPECT_THROW(chat->follow({"log", log_entries(0, 200), "log"}, false), std::runtime_error);
  chat->load({{"note", "A note."}});
  ask(*chat, "Why?");
  const std::int64_t tokens = chat->tokens();
  chat.emplace(*model, options, stored().at(0));
  EXPECT_EQ(chat->tokens(), tokens);
  EXPECT_EQ(chat->undo(), "Why?");
  EXPECT_EQ(chat->undo(), "note");
}

TEST_F(Chatting, ItSharesPagesWithAskAndLeavesThatContextAlone) {
  const std::vector<Document> book{{"book", log_entries(0, 200)}};
  const Corpus corpus(*model, book, options.reader);
  {
    EngineOptions keeping = options.engine;
    keeping.kept_tokens = corpus.tokens();
    Engine engine(*model, keeping, corpus.tokens_needed("?"));
    const Reader reader(engine, corpus);
  }
  Conversation chat(*model, options);
  chat.load(book);
  EXPECT_EQ(ask(chat, "Why?").cached_tokens, corpus.tokens() / 256 * 256);
  EXPECT_EQ(chat.undo(), "Why?");
  EXPECT_EQ(chat.undo(), "book");
  EXPECT_EQ(chat.undo(), std::nullopt);
  ASSERT_EQ(stored().size(), 1);
  EXPECT_EQ(stored()[0].stored_pages, corpus.tokens() / 256);
}

TEST_F(Chatting, UndoKeepsFollowedTextAndTakesAPasteWithItsQuestion) {
  Conversation chat(*model, options);
  chat.save("s");
  ask(chat, log_entries(0, 200) + "\n\nWho?");
  chat.follow({"log", "late", "log"}, false);
  EXPECT_EQ(chat.undo(), "Who?");
  ASSERT_EQ(stored().size(), 1);
  EXPECT_THAT(Store(options.engine.store, {}).read(stored()[0].id).parts,
              ElementsAre(Field(&InputPart::text, "late")));
}

TEST_F(Chatting, SavingUnderASecondNameKeepsTheFirstAsItWas) {
  Conversation chat(*model, options);
  ask(chat, "One?");
  chat.save("first");
  chat.save("second");
  ask(chat, "Two?");
  EXPECT_THROW(chat.save("first"), std::runtime_error);
  chat.reset();
  ASSERT_EQ(stored().size(), 2);
  EXPECT_THAT(Conversation(*model, options, stored()[0]).questions(), ElementsAre("One?", "Two?"));
  EXPECT_THAT(Conversation(*model, options, stored()[1]).questions(), ElementsAre("One?"));
}

TEST_F(Chatting, AnUnsavedOneOutlivesTheNextOnTheSameText) {
  Conversation chat(*model, options);
  for (const char* question : {"One?", "Two?"}) {
    chat.load({{"book", std::string(300, 'a')}});
    ask(chat, question);
    chat.reset();
  }
  EXPECT_EQ(stored().size(), 2);
}

TEST_F(Chatting, AHurriedAnswerFindsUnreadTextByItsWords) {
  Conversation chat(*model, options);
  chat.follow({"log", log_entries(0, 300) + "\nThe walrus sleeps." + log_entries(0, 300), "log"}, false);
  const Answer answer = ask(chat, "Where is the walrus?", true);
  EXPECT_EQ(computed, 0);
  EXPECT_GT(answer.unread_tokens, 10'000);
  EXPECT_THAT(answer.sources, Contains(Field(&Source::text, HasSubstr("walrus sleeps"))));
}

TEST_F(Chatting, OldStatementsAreSourcesAndOldQuestionsAreNot) {
  Conversation chat(*model, options);
  chat.load({{"book", log_entries(0, 200)}});
  for (const char* message : {"My walrus is called Bo.", "Is the walrus here?", "a", "b", "c", "d"})
    ask(chat, message);
  const Answer answer = ask(chat, "What is my walrus called?");
  EXPECT_THAT(answer.sources, Contains(Field(&Source::file, "message 1")));
  EXPECT_THAT(answer.sources, Not(Contains(Field(&Source::file, testing::AnyOf("message 2", "message 6")))));
}

TEST_F(Chatting, ALimitRefusesALoadAndACancelledAnswerKeepsItsStart) {
  options.reader.context_limit = 2000;
  Conversation chat(*model, options);
  EXPECT_THROW(chat.load({{"book", log_entries(0, 200)}}), std::runtime_error);
  EXPECT_EQ(chat.tokens(), 0);
  const auto cancel = [](std::string_view) { throw std::logic_error("cancelled"); };
  EXPECT_THROW(chat.ask("Never?", false, cancel, {.progress = [&](const Progress&) { cancel(""); }}),
               std::logic_error);
  EXPECT_THROW(chat.ask("Begun?", false, cancel), std::logic_error);
  EXPECT_THAT(chat.questions(), ElementsAre("Begun?"));
}

}  // namespace
}  // namespace longreach
