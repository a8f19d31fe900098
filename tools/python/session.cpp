#include "tools/python/session.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <tuple>

#include "documents/read.h"
#include "engine/conversation.h"
#include "engine/error.h"
#include "engine/grammar.h"
#include "tools/answers.h"
#include "tools/commands/ask.h"
#include "tools/json_schema.h"
#include "tools/lazy_model.h"
#include "tools/options/command_line.h"
#include "tools/options/option_values.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/python/worker.h"
#include "tools/stored.h"

namespace longreach::tools::python {
namespace {

constexpr double kReportSeconds = 0.1;

const char* name_of(Stage stage) {
  switch (stage) {
    case Stage::kDownload:
      return "download";
    case Stage::kLoad:
      return "load";
    case Stage::kIngest:
      return "ingest";
    case Stage::kAnswer:
      return "answer";
    case Stage::kRepair:
      return "repair";
    case Stage::kVerify:
      return "verify";
    case Stage::kLook:
      return "look";
    case Stage::kIndex:
      break;
  }
  return "index";
}

template <class Options>
Options parse(const char* command, Arguments arguments, Console& console) {
  arguments.insert(arguments.begin(), command);
  return std::get<Options>(parse_command_line(std::move(arguments), console).value());
}

// Here the value of --json-schema is the schema itself.
template <class Options>
void compile_schema(Options& command, const Model& model) try {
  if (command.json_schema_file)
    command.reader.sampling.grammar = json_grammar(model, *command.json_schema_file);
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(std::string("--json-schema: ") + error.what());
}

template <class Options>
std::vector<Document> read_files(Files files, const Options& command, LazyModel& model,
                                 Console& console) try {
  InputReader input(console, command.engine.ram_bytes, command.input);
  input.take_images([&]() -> const Model& { return model.get(); });
  std::vector<Document> documents;
  for (auto& [name, bytes] : files) {
    std::ranges::move(bytes ? input.read_memory(name, std::move(*bytes)) : input.read_documents(name),
                      std::back_inserter(documents));
  }
  return documents;
} catch (const ModelError&) {
  throw;
} catch (const std::runtime_error& error) {
  throw documents::ReadError(error.what());
}

}  // namespace

struct Session::Impl {
  explicit Impl(bool reports) : reports_progress(reports) {}

  Observer observer() {
    return {.progress = std::bind_front(&Impl::report, this),
            .warn = std::bind_front(&Console::warn, &console),
            .note = std::bind_front(&Console::note, &console)};
  }

  void log(LogLevel level, std::string_view message) {
    constexpr const char* kLevels[] = {"debug", "info", "warning", "error"};
    worker.call().emit(
        Json::object({{"log", kLevels[static_cast<int>(level)]}, {"message", std::string(message)}}));
  }

  // The start and the end of each stage are reported, and a few steps a second between them.
  void report(const Progress& progress) {
    worker.call().check();
    const bool empty = progress.done == 0 && progress.total == 0;
    if (!reports_progress || progress.stage == Stage::kAnswer || empty) return;
    if (reported == progress.stage && progress.done != progress.total &&
        since_report.seconds() < kReportSeconds)
      return;
    reported = progress.stage;
    since_report = {};
    send({"progress", Json::object({{"stage", name_of(progress.stage)},
                                    {"subject", std::string(progress.subject)},
                                    {"done", progress.done},
                                    {"total", progress.total}})});
  }

  void send(Json::Members::value_type event, bool leaves = false) const {
    worker.call().emit(Json::object({std::move(event)}), leaves);
    worker.call().check();
  }

  Json describe(const std::string& question, const Answer& answer, const ReaderOptions& options) {
    remark_on(answer, console);
    if (options.sampling.grammar && !answer.complete) console.warn(cut_json(1).what());
    return Json::object(answer_as_members(question, answer));
  }

  void publish_state() {
    if (!conversation) return;
    const std::vector<std::string> asked = conversation->questions();
    const Json now =
        Json::object({{"model", command.model},
                      {"name", conversation->name()},
                      {"tokens", conversation->tokens()},
                      {"documents", conversation->documents()},
                      {"questions", Json::array(std::vector<Json>(asked.begin(), asked.end()))}});
    const std::scoped_lock lock(state_mutex);
    state = now.text();
  }

  std::shared_ptr<Call> submit(Call::Work work) {
    return worker.submit([this, work = std::move(work)] {
      reported.reset();
      try {
        Json value = work();
        publish_state();
        return value;
      } catch (...) {
        publish_state();
        throw;
      }
    });
  }

  const pid_t process = getpid();
  const bool reports_progress;
  mutable std::mutex state_mutex;
  std::string state;

  // Only the worker uses these.
  Console console{std::bind_front(&Impl::log, this)};
  std::optional<Stage> reported;
  Stopwatch since_report;
  ChatCommand command;
  std::optional<LazyModel> model;
  std::optional<Conversation> conversation;

  Worker worker;
};

Session::Session(bool reports_progress) : impl_(std::make_unique<Impl>(reports_progress)) {}

Session::~Session() {
  // A forked process has none of the threads that would be joined, and the store is its parent's.
  if (impl_->process != getpid()) {
    std::ignore = impl_.release();
  } else if (!closed()) {
    close()->cancel("");
  }
}

Session::Impl& Session::own() const {
  if (impl_->process == getpid()) return *impl_;
  throw Misuse("a conversation cannot be used after a fork. Make it in the process that uses it.");
}

std::shared_ptr<Call> Session::ask_all(Arguments arguments, Files files, std::vector<std::string> questions) {
  Impl& self = own();
  return self.submit([&self, arguments = std::move(arguments), files = std::move(files),
                      questions = std::move(questions)]() mutable {
    if (!files.empty()) arguments.emplace_back("FILE");  // Some options have no effect without one.
    auto command = parse<AskCommand>("ask", std::move(arguments), self.console);
    std::ranges::transform(questions, questions.begin(), question_text);
    LazyModel model(command.model, self.observer());
    std::vector<Document> documents = read_files(std::move(files), command, model, self.console);
    compile_schema(command, model.get());
    if (command.json_schema_file) command.engine.later_ram_bytes += grammar_ram_bytes(model.get());
    std::vector<Json> answers;
    answer_batch(
        command, model.get(), std::move(documents), questions, self.console,
        [&](const Engine*) { return self.observer(); },
        [&](Batch& batch) {
          for (const std::string& question : questions)
            answers.push_back(self.describe(
                question, batch.answers.next([](std::string_view) {}, batch.observer), command.reader));
        });
    return Json::array(answers);
  });
}

std::shared_ptr<Call> Session::open(Arguments arguments) {
  Impl& self = own();
  return self.submit([&self, arguments = std::move(arguments)] {
    ChatCommand& command = self.command = parse<ChatCommand>("chat", arguments, self.console);
    const Observer observer = self.observer();
    const std::filesystem::path& store = command.engine.store;
    std::optional<StoredContext> stored;
    if (command.resume)
      stored = find_contexts(*command.resume, Store(store, observer.warn).list(), store).front();
    if (command.model.empty() && stored) command.model = stored->input.model;
    if (command.model.empty()) command.model = default_model(command.engine);
    const Model& model = self.model.emplace(command.model, observer).get();
    compile_schema(command, model);
    command.engine.later_ram_bytes += grammar_ram_bytes(model);  // Any question may bring a schema.
    self.conversation.emplace(model, ConversationOptions{command.engine, command.reader, !command.no_store},
                              stored, observer);
    return nullptr;
  });
}

std::shared_ptr<Call> Session::load(Files files) {
  Impl& self = own();
  return self.submit([&self, files = std::move(files)]() mutable {
    Conversation& conversation = *self.conversation;
    const bool loaded = conversation.engine() != nullptr;
    std::vector<Document> documents = read_files(std::move(files), self.command, *self.model, self.console);
    check_interrupt();
    conversation.load(std::move(documents), self.observer());
    if (!loaded) announce_device(self.console, *conversation.engine());
    announce_mode(self.console, conversation.mode(), conversation.tokens());
    try {
      check_interrupt();  // Tokenizing reports no progress, and so cannot be stopped.
    } catch (...) {
      conversation.undo({.warn = self.observer().warn});
      throw;
    }
    return nullptr;
  });
}

std::shared_ptr<Call> Session::read() {
  Impl& self = own();
  return self.submit([&self] {
    self.conversation->read(self.observer());
    return nullptr;
  });
}

std::shared_ptr<Call> Session::ask(std::string message, std::optional<Arguments> arguments, bool whole,
                                   bool streams_text, bool streams_reasoning) {
  Impl& self = own();
  return self.submit([=, &self, message = std::move(message), arguments = std::move(arguments)] {
    Conversation& conversation = *self.conversation;
    InputReader(self.console, self.command.engine.ram_bytes).charge("the question", message);
    ChatCommand asked = arguments ? parse<ChatCommand>("chat", *arguments, self.console) : self.command;
    if (arguments) compile_schema(asked, conversation.model());
    const ReaderOptions& reader = asked.reader;
    conversation.set_sampling(reader.sampling, reader.whole_max_tokens);
    Observer observer = self.observer();
    observer.reasoning = [&](std::string_view piece) {
      if (streams_reasoning) self.send({"reasoning", std::string(piece)});
    };
    const OnText on_text = [&](std::string_view piece) {
      if (streams_text) self.send({"text", std::string(piece)}, true);
    };
    return self.describe(message,
                         whole ? conversation.ask_whole(message, on_text, observer)
                               : conversation.ask(message, false, on_text, observer),
                         reader);
  });
}

std::shared_ptr<Call> Session::undo() {
  Impl& self = own();
  return self.submit([&self] { return self.conversation->undo(self.observer()); });
}

std::shared_ptr<Call> Session::reset() {
  Impl& self = own();
  return self.submit([&self] {
    self.conversation->reset();
    return nullptr;
  });
}

std::shared_ptr<Call> Session::save(std::string name) {
  Impl& self = own();
  return self.submit([&self, name = std::move(name)] {
    self.conversation->save(name, self.observer());
    return nullptr;
  });
}

std::shared_ptr<Call> Session::close() {
  Impl& self = own();
  return self.worker.close([&self] {
    std::exception_ptr failure;
    try {
      if (self.conversation) self.conversation->flush({.warn = self.observer().warn});
    } catch (...) {
      failure = std::current_exception();
    }
    self.conversation.reset();
    self.model.reset();
    if (failure) std::rethrow_exception(failure);
    return nullptr;
  });
}

bool Session::closed() const { return impl_->process != getpid() || impl_->worker.closed(); }

std::string Session::state() const {
  const std::scoped_lock lock(impl_->state_mutex);
  return impl_->state;
}

}  // namespace longreach::tools::python
