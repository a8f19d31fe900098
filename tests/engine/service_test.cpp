#include "engine/service.h"

#include <gmock/gmock.h>

#include <cmath>

#include "engine/context.h"
#include "engine/prompt/chat_format.h"
#include "engine/prompt/rendered.h"
#include "tests/engine/tiny_model.h"

// On synthetic weights, whose tokens are bytes. The tests step the service themselves, so nothing is timed.
namespace longreach {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using testing::ThrowsMessage;

std::string entries(int count, int first = 0) {
  std::string text;
  for (int i = first; i < first + count; ++i) text += fmt::format("Entry {} is plain.\n", i);
  return text;
}

std::string text_in(const Segments& segments) {
  std::string text;
  for (const models::Segment& segment : segments) text += segment.text;
  return text;
}

Request chat(std::string text, std::int64_t max_tokens = 12) {
  return {.prompt = Chat{{{"user", std::move(text)}}},
          .max_tokens = max_tokens,
          .sampling = {.endless = true},
          .alternatives = 0};
}

struct Result {
  std::map<std::int64_t, std::vector<float>>
      scores;  // Of each choice's tokens, which tell more than its text.
  std::vector<Excerpt> sources;
  Usage usage;
};

class Serving : public testing::Test {
 protected:
  Serving() { options_.engine.batch = 4; }

  Service& service() { return service_ ? *service_ : service_.emplace(*model_, options_); }
  Ticket submit(Request request) { return service().submit({std::move(request)}); }

  void step(int count) {
    while (count-- > 0) service().work(0ms);
  }

  Result finish(Ticket ticket) {
    Result result;
    for (int steps = 0; !ticket.done() && steps < 10000; ++steps) {
      step(1);
      for (const Update& update : ticket.wait(0ms)) {
        for (const ScoredToken& token : update.tokens)
          result.scores[update.choice].push_back(token.taken.log_probability);
        if (update.sources) result.sources = *update.sources;
      }
    }
    EXPECT_TRUE(ticket.done());
    result.usage = ticket.usage();
    return result;
  }

  // The short prompt, in which no control token is spelled by bytes.
  std::string with_first_entry(const Prompt& prompt, const Query& query) const {
    const Model::Impl& model = (*model_).impl();
    const std::int64_t start = query.searched.front().begin;
    std::string text;
    for (const Token token : query.short_prompt(model, prompt, std::vector<Passage>{{{start, start + 7}}})) {
      EXPECT_NE(token, '|');
      text += model.tokenizer.bytes(token);
    }
    return text;
  }

  test::TinyModel model_{{.layers = 2}};
  ServiceOptions options_{model_.options(), 16 << 10};
  std::optional<Service> service_;
};

TEST_F(Serving, EachRequestGetsWhatItGetsAloneWhereverItsPagesLie) {
  std::vector<Request> requests;
  for (const int size : {0, 13, 45, 150, 300, 2, 160, 30})
    requests.push_back(chat(entries(size, 1000 * size) + "\nWhich entry is 7?", 20 + size % 7));
  requests[4].reread = 0;
  requests[5].choices = 5;
  requests[5].sampling.temperature = 1;
  options_.keep = false;
  std::vector<Result> alone;
  alone.reserve(requests.size());
  for (const Request& request : requests) alone.push_back(finish(submit(request)));
  const std::int64_t steps_alone = service().stats().decode_steps;

  service_.reset();
  options_.keep = true;
  options_.engine.cache_bytes = 0;
  for (const bool stored : {false, true}) {
    std::vector<Ticket> tickets;
    tickets.reserve(requests.size());
    for (const Request& request : requests) tickets.push_back(submit(request));
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const Result together = finish(std::move(tickets[i]));
      EXPECT_EQ(together.scores, alone[i].scores) << i;
      EXPECT_EQ(together.usage.cached_tokens >= 256, stored && together.usage.prompt_tokens > 256) << i;
    }
  }
  EXPECT_LT(service().stats().decode_steps, 2 * steps_alone);
}

TEST_F(Serving, RequestsComputeTheirSharedStartOnceToTheSameBits) {
  const auto requests = [](const std::string& text) {
    std::vector<Request> all;
    for (const char* question : {"Why?", "How?", "Which entry is 7?"})
      all.push_back(chat(text + "\n" + question, 200));
    return all;
  };
  options_.engine.attention.dense_until = 1024;
  options_.engine.attention.trained_length = 2048;
  // Within the first page, within a later one, and so long that it is searched too.
  for (const int size : {10, 22, 48}) {
    const std::string text = entries(size, size);
    service_.reset();
    options_.keep = false;
    std::vector<Result> afresh;
    for (const Request& request : requests(text)) afresh.push_back(finish(submit(request)));
    const std::int64_t computed = service().stats().computed_tokens;

    service_.reset();
    options_.keep = true;
    std::vector<Ticket> tickets;
    for (const Request& request : requests(text)) tickets.push_back(submit(request));
    const std::int64_t shared = (std::ssize("^user:" + text) + 1) / 16 * 16;
    for (std::size_t i = 0; i < tickets.size(); ++i) {
      const Result result = finish(std::move(tickets[i]));
      EXPECT_EQ(result.scores, afresh[i].scores) << size;
      EXPECT_EQ(afresh[i].usage.cached_tokens, 0);
      EXPECT_EQ(result.usage.cached_tokens, i > 0 ? shared : 0) << size;
    }
    EXPECT_EQ(service().stats().computed_tokens, computed - 2 * shared) << size;
  }
}

TEST_F(Serving, ANextTurnFindsTheAnswerOverSeveralPages) {
  options_.engine.attention.dense_until = 1024;
  std::vector<Token> tokens = test::random_tokens(200);
  Ticket ticket =
      submit({.prompt = tokens, .max_tokens = 400, .sampling = {.endless = true}, .alternatives = 0});
  while (!ticket.done()) {
    step(1);
    for (const Update& update : ticket.wait(0ms)) {
      for (const ScoredToken& token : update.tokens) tokens.push_back(token.taken.token);
    }
  }
  tokens.resize(620, 'a');
  const Request next{.prompt = tokens, .max_tokens = 9, .sampling = {.endless = true}, .alternatives = 0};
  const Result result = finish(submit(next));
  EXPECT_EQ(result.usage.cached_tokens, 592);
  service_.reset();
  EXPECT_EQ(finish(submit(next)).usage.cached_tokens, 512);  // Those pages were stored too.
  service_.reset();
  options_.keep = false;
  EXPECT_EQ(result.scores, finish(submit(next)).scores);
}

TEST_F(Serving, RecentPagesFollowTheSaltTheStoreFieldAndErasure) {
  const auto cached = [&](const std::string& salt, bool store) {
    return finish(
               submit(
                   {.prompt = test::random_tokens(100), .max_tokens = 1, .cache_salt = salt, .store = store}))
        .usage.cached_tokens;
  };
  EXPECT_EQ(cached("a", false), 0);
  EXPECT_EQ(cached("a", true), 0);
  EXPECT_EQ(cached("a", false), 96);
  EXPECT_EQ(cached("b", true), 0);
  EXPECT_EQ(cached("", true), 0);
  service().forget({std::make_shared<const Document>(Document{"a.txt", "One."})});
  EXPECT_EQ(cached("a", true), 0);
}

TEST_F(Serving, ALaterRequestFindsItsPagesInRam) {
  finish(submit(chat(entries(40) + "\nWhy?")));
  EXPECT_GE(finish(submit(chat(entries(40) + "\nHow?"))).usage.cached_tokens, 512);
  EXPECT_EQ(service().stats().tiers.disk_read_bytes, 0);
}

TEST_F(Serving, AnswersDecodeInOnePass) {
  std::vector<Ticket> tickets;
  for (const char* text : {"a", "b", "c", "d"}) tickets.push_back(submit(chat(text, 30)));
  for (Ticket& ticket : tickets) finish(std::move(ticket));
  EXPECT_EQ(service().stats().decode_steps, 29);
}

TEST_F(Serving, EachChoiceIsTheAnswerToItsSeedInAnyBatch) {
  Request request = chat("Hello");
  request.sampling.temperature = 1;
  for (const std::int64_t batch : {1, 2, 8}) {
    service_.reset();
    options_.engine.batch = batch;
    request.choices = 6;
    request.sampling.seed = 10;
    const Result all = finish(submit(request));
    request.choices = 1;
    request.sampling.seed = 15;
    EXPECT_EQ(all.scores.at(5), finish(submit(request)).scores.at(0));
    EXPECT_NE(all.scores.at(5), all.scores.at(4));
    EXPECT_EQ(all.usage.generated_tokens, 6 * 12);
  }
}

TEST_F(Serving, ShortRequestsPassLongOnesThatFillTheBatch) {
  std::vector<Ticket> long_ones;
  long_ones.reserve(5);
  for (int i = 0; i < 5; ++i) long_ones.push_back(submit(chat(entries(400, 1000 * i))));
  step(3);
  Ticket brief = submit(chat("Hello"));
  step(1);
  EXPECT_EQ(brief.wait(0ms).size(), 1);
  EXPECT_EQ(service().stats().waiting, 3);
  for (Ticket& ticket : long_ones) EXPECT_EQ(finish(std::move(ticket)).usage.generated_tokens, 12);
}

TEST_F(Serving, AShortRequestPassesManyPromptsOfOneSubmission) {
  const Ticket many = service().submit(std::vector(50, chat("Hello", 20)));
  step(6);
  finish(submit(chat("Hi", 1)));
  EXPECT_LT(service().stats().decode_steps, 25);
}

TEST_F(Serving, AShortRequestPassesOneThatWaitsForALongTextsRoom) {
  options_.context_limit.reset();
  options_.engine.disk_bytes = 16 << 20;
  const Request large{.prompt = std::vector<Token>(service().context_limit() * 2 / 3, 7),
                      .max_tokens = 500,
                      .sampling = {.endless = true}};
  const Ticket first = submit(large);
  const Ticket second = submit(large);
  while (service().stats().decode_steps == 0) step(1);
  finish(submit(chat("Hi", 1)));
  EXPECT_EQ(service().stats().waiting, 1);
  EXPECT_LT(service().stats().decode_steps, 5);
}

TEST_F(Serving, ALongAnswerHidesNoEarlierTurn) {
  Chat talk{{{"user", "The zebra password is 4417. Can you keep that?"}, {"assistant", entries(200)}}};
  for (int turn = 0; turn < 6; ++turn)
    talk.messages.insert(talk.messages.end(), {{"user", "Go on."}, {"assistant", "No."}});
  talk.messages.push_back({"user", "What is the zebra password?"});
  EXPECT_THAT(finish(submit({.prompt = talk, .max_tokens = 1})).sources,
              Contains(Field(&Excerpt::text, HasSubstr("4417"))));
}

TEST_F(Serving, APrefixThatIsStillBeingReadIsComputedOnce) {
  const std::string common = entries(250);
  Ticket first = submit(chat(common + entries(250, 5000) + "\nWhy?"));
  step(3);
  Ticket second = submit(chat(common + "\nHow?"));
  const Usage usage = finish(std::move(second)).usage;
  EXPECT_GT(usage.cached_tokens, std::ssize(common) - 256);
  EXPECT_TRUE(first.wait(0ms).empty());
  EXPECT_EQ(finish(std::move(first)).usage.cached_tokens, 0);
}

TEST_F(Serving, NoRequestWaitsForPagesThatItCouldNotFind) {
  const auto waits = [&](const Request& reading, const Request& later) {
    const Ticket first = submit(reading);
    step(1);
    const Ticket second = submit(later);
    step(1);
    return service().stats().waiting == 1;
  };
  for (int text = 0; const auto& [salt, store] : {std::pair{"a", true}, {"b", true}, {"a", false}}) {
    Request later = chat(entries(150, 1000 * text++));
    later.cache_salt = "a";
    Request reading = later;
    reading.cache_salt = salt;
    reading.store = store;
    EXPECT_EQ(waits(reading, later), text == 1) << text;
  }
}

TEST_F(Serving, ATicketCountsWhatIsNotCollected) {
  Request request{.prompt = test::random_tokens(600), .max_tokens = 0, .alternatives = 20, .echo = true};
  Ticket ticket = submit(request);
  step(1);
  EXPECT_GT(ticket.held_bytes(), 256 * 20 * sizeof(Odds));
  step(5);
  EXPECT_GT(ticket.held_bytes(), 600 * 20 * sizeof(Odds));
  ticket.wait(0ms);
  EXPECT_EQ(ticket.held_bytes(), 0);
}

TEST_F(Serving, WorkStopsWithinAPageAndARetryHasThePagesThatWereDone) {
  {
    const Ticket ticket = submit(chat(entries(400)));
    step(5);
  }
  step(5);
  const ServiceStats stats = service().stats();
  EXPECT_EQ(stats.computed_tokens, 5 * 256);
  EXPECT_EQ(stats.running, 0);
  EXPECT_EQ(stats.abandoned, 1);
  EXPECT_EQ(finish(submit(chat(entries(400)))).usage.cached_tokens, 5 * 256);
}

TEST_F(Serving, ClosingFailsWhatIsUnfinishedAndKeepsItsPages) {
  Ticket ticket = submit(chat(entries(400)));
  step(4);
  service().close();
  EXPECT_THROW(ticket.wait(0ms), ServiceClosed);
  EXPECT_THROW(submit(chat("Hello")), ServiceClosed);
  service_.reset();
  EXPECT_EQ(finish(submit(chat(entries(400)))).usage.cached_tokens, 4 * 256);
}

TEST_F(Serving, AFullQueueRefusesUntilThereIsRoom) {
  options_.queue = 1;
  std::vector<Ticket> tickets;
  tickets.reserve(5);
  for (int i = 0; i < 5; ++i) tickets.push_back(submit(chat("Hello")));
  EXPECT_THROW(submit(chat("Hello")), QueueFull);
  tickets.pop_back();
  EXPECT_EQ(finish(submit(chat("Hello"))).usage.generated_tokens, 12);
}

TEST_F(Serving, OneTokenPastTheLimitIsRefused) {
  options_.context_limit = 300;
  Request request{.prompt = std::vector<Token>(290, 7), .max_tokens = 11, .sampling = {.endless = true}};
  EXPECT_THAT([&] { submit(request); },
              ThrowsMessage<ContextTooLong>(
                  AllOf(HasSubstr("maximum context length is 300"), HasSubstr("290 for the prompt and 11"))));
  request.max_tokens.reset();
  EXPECT_EQ(finish(submit(request)).usage.generated_tokens, 10);
}

TEST_F(Serving, TakesTheLongestContextThatTheDiskAllows) {
  options_.context_limit.reset();
  options_.engine.disk_bytes = 32 << 20;
  const std::int64_t limit = service().context_limit();
  EXPECT_THAT(limit, AllOf(testing::Gt(8 << 10), testing::Lt(128 << 10)));
  for (const Token token : {1, 2}) {
    const Request request{
        .prompt = std::vector<Token>(limit - 5, token), .max_tokens = 5, .sampling = {.endless = true}};
    EXPECT_EQ(finish(submit(request)).usage.generated_tokens, 5);
  }
}

TEST_F(Serving, AnEchoScoresEachTokenAsAContextDoes) {
  const std::vector<Token> tokens = test::random_tokens(300);
  const std::vector<float> scores =
      finish(submit({.prompt = tokens, .max_tokens = 0, .alternatives = 1, .echo = true})).scores.at(0);
  ASSERT_EQ(scores.size(), tokens.size());
  EXPECT_TRUE(std::isnan(scores[0]));
  Engine engine(*model_, model_.options(), 300);
  Context context(engine);
  const std::span<const float> logits = context.extend(std::span(tokens).first(299));
  double total = 0;
  for (const float logit : logits) total += std::exp(logit);
  EXPECT_NEAR(scores[299], logits[tokens[299]] - std::log(total), 1e-4);
}

TEST_F(Serving, SourcesNameTheMessageAndTheLine) {
  const std::string document = "\n\n" + entries(100) + "The vault code is zebra.\n" + entries(100, 100);
  const std::string question = "What is the vault code?";
  const auto code_at = [](std::int64_t message, std::int64_t line) {
    return Contains(AllOf(Field(&Excerpt::message, message), Field(&Excerpt::text, HasSubstr("zebra")),
                          Field(&Excerpt::line, testing::Le(line)),
                          Field(&Excerpt::last_line, testing::Ge(line))));
  };
  const auto sources = [&](decltype(Request::prompt) prompt) {
    return finish(submit({.prompt = std::move(prompt), .max_tokens = 1})).sources;
  };
  EXPECT_THAT(sources(Chat{{{"system", "Be brief."}, {"user", document + "\n" + question}}}),
              code_at(1, 103));
  EXPECT_THAT(sources(Chat{{{"user", question + document}}}), code_at(0, 103));
  EXPECT_THAT(sources(Chat{{{"system", document}, {"user", question}}}), code_at(0, 103));
  EXPECT_THAT(sources(Chat{{{"user", question}, {"assistant", ""}, {"tool", document}}}), code_at(2, 103));
  EXPECT_THAT(sources(document + "\n" + question), code_at(0, 103));
}

TEST_F(Serving, TheShortPromptKeepsTheSystemPromptAndTheRecentTurns) {
  Chat long_chat{
      {{"system", "Be brief."}, {"user", entries(200) + "\nWhich is first?"}, {"assistant", "Entry 0."}}};
  const auto reread = [&](const char* question) {
    long_chat.messages.push_back({"user", question});
    const Model::Impl& model = (*model_).impl();
    const Segments rendered = model.chat.render(long_chat, 0);
    Prompt prompt{text_in(rendered)};
    return with_first_entry(prompt, *query_in_chat(model, long_chat, rendered, 1024, false, nullptr, prompt));
  };
  EXPECT_EQ(
      reread("Which is last?"),
      "<|start|>system:Be brief.<|end|><|start|>user:Which is first?<|end|><|start|>assistant:Entry 0.<|end|>"
      "<|start|>user:Entry 0<|end|><|start|>system:Be brief.<|end|><|start|>user:Which is "
      "last?<|end|><|start|>assistant:");
  for (int turn = 0; turn < 5; ++turn)
    long_chat.messages.insert(long_chat.messages.end(), {{"assistant", "No."}, {"user", "Well?"}});
  long_chat.messages.push_back({"assistant", "No."});
  EXPECT_THAT(reread("Sure?"), AllOf(StartsWith("<|start|>system:Be brief.<|end|><|start|>user:Well?"),
                                     Not(HasSubstr("first?"))));
}

TEST_F(Serving, ARawPromptIsRereadInItsOwnTemplate) {
  const Model::Impl& model = (*model_).impl();
  const std::string opening = "<|start|>system\nBe brief.<|end|>\n<|start|>user\n";
  const std::string closing = "Which is last?<|end|>\n<|start|>assistant\n";
  const Segments segments{{opening + entries(200) + "\n" + closing, true}};
  Prompt prompt{segments[0].text, model.tokenizer.encode(segments)};
  const auto query = query_in_text(model, 0, true, nullptr, prompt);
  EXPECT_THAT(query->topic.words, StartsWith("Which is last?"));
  EXPECT_EQ(with_first_entry(prompt, *query), opening + "Entry 0\n\n" + closing);
}

TEST_F(Serving, AContinuedMessageIsTrimmedAsItsTemplateWould) {
  const auto prompt = [&](const char* begun) {
    return text_in(render_chat((*model_).impl().chat, {{{"user", "Hi"}, {"assistant", begun}}}, 0, true));
  };
  EXPECT_EQ(prompt("Well, "), "<|start|>user:Hi<|end|><|start|>assistant:Well,");
  EXPECT_EQ(prompt(""), "<|start|>user:Hi<|end|><|start|>assistant:");
}

TEST(Reminder, IsATurnOnlyWhereATemplateKeepsASecondSystemMessageInPlace) {
  const test::TempDir folder;
  const auto is_turn = [&](const std::string& messages, const std::string& check) {
    const auto file = folder.write(
        "template", "{% for m in " + messages + " %}" + check + "[{{ m.role }}]{{ m.content }}{% endfor %}");
    return takes_later_system(models::ChatTemplate({.template_jinja = file}));
  };
  EXPECT_TRUE(is_turn("messages", ""));
  EXPECT_FALSE(is_turn(
      "messages", "{% if m.role == 'system' and not loop.first %}{{ raise_exception('no') }}{% endif %}"));
  EXPECT_FALSE(is_turn("messages if m.role != 'system'", ""));
  EXPECT_FALSE(
      is_turn("(messages | selectattr('role', 'eq', 'system') | list) + (messages | selectattr('role', 'eq', "
              "'user') | list)",
              ""));
}

// The messages that these stretches of a prompt are traced to.
std::vector<std::optional<std::size_t>> owners_of(const std::vector<std::string>& texts,
                                                  const std::vector<Message>& messages) {
  Segments rendered;
  for (const std::string& text : texts) rendered.insert(rendered.end(), {{text}, {"|", true}});
  std::vector<std::optional<std::size_t>> owners;
  for (const Contribution& contribution : attribute(rendered, messages))
    owners.push_back(contribution.message);
  return owners;
}

TEST(Attribution, FollowsMessagesThatATemplateChangesOrMoves) {
  EXPECT_THAT(owners_of({"tools", "Go.", R"(a\nb)", R"(a\nb\nc\nd\ne)", "Go."},
                        {{"user", " Go. "}, {"tool", "a\nb"}, {"tool", "a\nb\nc\nd\ne"}, {"user", "Go."}}),
              ElementsAre(std::nullopt, 0, 1, 2, 3));
  EXPECT_THAT(owners_of({"A", "OK", "B", "OK", "Why?"}, {{"user", "A"},
                                                         {"assistant", "<think>x</think>OK"},
                                                         {"user", "B"},
                                                         {"assistant", "OK"},
                                                         {"user", "Why?"}}),
              ElementsAre(0, testing::AnyOf(1, 3), 2, 3, 4));
  EXPECT_THAT(owners_of({"A", "OK", "Be brief.", "Why?"},
                        {{"system", "Be brief."}, {"user", "A"}, {"assistant", "OK"}, {"user", "Why?"}}),
              ElementsAre(1, 2, 0, 3));
}

std::shared_ptr<const Document> ledger(std::string name, int first) {
  const std::string page = entries(200, first);
  return std::make_shared<const Document>(Document{.name = std::move(name),
                                                   .text = "\n\n" + page + entries(200, first + 200),
                                                   .landmarks = {{2, 1, 1}, {2 + std::ssize(page), 1, 2}}});
}

TEST_F(Serving, NamedDocumentsAreSearchedAndNeitherPrefilledNorHeldToTheContextLimit) {
  options_.context_limit = 2048;
  Request request = chat("What is entry 5210?");
  auto& messages = std::get<Chat>(request.prompt).messages;
  messages.insert(messages.begin(), {{"user", "Hello."}, {"assistant", "Hello."}});
  request.documents = {{0, ledger("a.pdf", 1000)}, {0, ledger("b.pdf", 5000)}, {2, ledger("b.pdf", 5000)}};
  const Result result = finish(submit(request));

  EXPECT_LT(service().stats().computed_tokens, 2048);
  // The second is named twice, and counts once.
  EXPECT_NEAR(static_cast<double>(result.usage.prompt_tokens), 2.0 * std::ssize(entries(400, 1000)), 200);
  ASSERT_FALSE(result.sources.empty());
  const Excerpt& best = result.sources.front();
  EXPECT_THAT(best.text, HasSubstr("Entry 5210 "));
  EXPECT_EQ(std::tuple(best.file, best.document, best.message, best.last_page), std::tuple("b.pdf", 2, 2, 2));
  for (const Excerpt& source : result.sources) {
    const std::string& text = request.documents.at(source.document.value_or(-1)).document->text;
    EXPECT_EQ(text.substr(source.byte, source.text.size()), source.text);
    EXPECT_EQ(source.line, std::stoi(source.text.substr(6)) % 200 + 1);
  }
}

TEST_F(Serving, AQuestionOnAFileGetsTheSameAnswerAfterOthers) {
  const auto ask = [&](const char* question, int first) {
    Request request = chat(question);
    request.documents = {{0, ledger("a.pdf", first)}};
    return finish(submit(request));
  };
  const Result alone = ask("What is entry 1210?", 1000);
  service_.reset();
  ask("What is entry 1210?", 1100);
  ask("And what is entry 1005?", 1000);
  const Result later = ask("What is entry 1210?", 1000);
  EXPECT_EQ(later.scores, alone.scores);
  EXPECT_EQ(later.usage.prompt_tokens, alone.usage.prompt_tokens);
  EXPECT_EQ(later.sources.at(0).byte, alone.sources.at(0).byte);
}

TEST_F(Serving, ALongMessageIsSearchedBesideNamedDocuments) {
  Request request = chat(entries(300, 7000) + "\nWhat is entry 7150?");
  request.documents = {{0, ledger("a.pdf", 1000)}};
  const std::vector<Excerpt> sources = finish(submit(request)).sources;
  ASSERT_FALSE(sources.empty());
  EXPECT_THAT(sources.front().text, HasSubstr("Entry 7150 "));
  EXPECT_EQ(sources.front().document, std::nullopt);
  EXPECT_EQ(sources.front().line, std::stoi(sources.front().text.substr(6)) - 6999);
}

TEST_F(Serving, WithoutRereadingANamedDocumentIsPartOfItsMessage) {
  Request named = chat("Which?");
  named.documents = {{0, std::make_shared<const Document>(Document{"a.txt", "One.\n"})}};
  named.reread = 0;
  EXPECT_EQ(finish(submit(named)).scores, finish(submit(chat("Document: a.txt\n\nOne.\n\nWhich?"))).scores);
}

TEST_F(Serving, ANamedDocumentNeedsTextAPlaceAndAQuestion) {
  const auto naming = [&](const std::string& question, const NamedDocument& document) {
    return [=, this] {
      Request request = chat(question);
      request.documents = {document};
      submit(request);
    };
  };
  EXPECT_THAT(naming(" ", {0, ledger("a", 0)}),
              ThrowsMessage<std::invalid_argument>(HasSubstr("a question")));
  EXPECT_THAT(naming("Why?", {1, ledger("a", 0)}),
              ThrowsMessage<std::invalid_argument>(HasSubstr("must lie")));
  EXPECT_THAT(naming("Why?", {0, std::make_shared<const Document>(Document{"a", " "})}),
              ThrowsMessage<std::invalid_argument>(HasSubstr("a holds no text")));
}

TEST_F(Serving, IndexingWaitsForTheWorkingThreadAndCanBeCancelled) {
  const Observer impatient{.progress = [](const Progress&) { throw std::domain_error("cancelled"); }};
  EXPECT_THROW(service().index({ledger("a", 1000)}, impatient), std::domain_error);
  const Observer working{.progress = [&](const Progress&) { step(3); }};
  EXPECT_NEAR(static_cast<double>(service().index({ledger("a", 1000)}, working)), 8400, 5);
  EXPECT_EQ(service().stats().abandoned, 1);
  EXPECT_THAT([&] { service().embed({"a"}, false); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("no embedder")));
}

TEST_F(Serving, TokenizingGivesThePromptOfARequest) {
  Request tokens = chat("Hello.");
  tokens.prompt = service().tokenize(tokens);
  EXPECT_EQ(finish(submit(tokens)).scores, finish(submit(chat("Hello."))).scores);
}

}  // namespace
}  // namespace longreach
