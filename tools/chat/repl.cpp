#include "tools/chat/repl.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <stdexcept>
#include <utility>

#include "engine/error.h"
#include "tools/answers.h"
#include "tools/chat/completion.h"
#include "tools/chat/stats.h"
#include "tools/documents/input.h"
#include "tools/json_schema.h"
#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/sources.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kFence = R"(""")";
constexpr std::size_t kLongestName = 200;
constexpr int kWidestEcho = 60;
constexpr double kRetrySeconds = 1;

// Work behind the prompt makes way for something else.
struct Yield {};

// A message may start with a path, or with a comment of C.
bool is_command(std::string_view message) {
  const std::string_view word = message.substr(0, message.find_first_of(" \t\n"));
  return word.starts_with('/') && word.find_first_of("/*", 1) == std::string_view::npos;
}

}  // namespace

const Repl::Command Repl::kCommands[] = {
    {"/load", "PATH", "Read a file or a folder", &Repl::load},
    {"/image", "PATH", "Show the model an image, or a folder of them", &Repl::image},
    {"/follow", "FILE", "Keep reading a growing file or a pipe", &Repl::follow},
    {"/unfollow", "[FILE]", "Stop that, for one file or for all", &Repl::unfollow},
    {"/save", "NAME", "Keep the conversation from now on, for --resume NAME", &Repl::save},
    {"/undo", "", "Take back the last question or /load", &Repl::undo},
    {"/reset", "", "Start afresh. What was saved stays saved", &Repl::reset},
    {"/whole", "QUESTION", "Answer from every section of the text", &Repl::ask_whole},
    {"/sources", "", "Show the passages behind the last answer", &Repl::sources},
    {"/stats", "", "Show the tokens, and each tier's fill and hit rate", &Repl::stats},
    {"/help", "", "Show this list", &Repl::help},
    {"/quit", "", "Leave, as with Ctrl-D or /exit", &Repl::quit},
};

Repl::Repl(const ChatCommand& command, Conversation& conversation, Console& console)
    : command_(command),
      conversation_(conversation),
      console_(console),
      interactive_(isatty(STDIN_FILENO) != 0),
      following_(conversation, command.input.encoding, [this](std::string_view message) { warn(message); }) {
  std::vector<std::string> names;
  for (const Command& entry : kCommands) names.emplace_back(entry.name);
  lines_ = interactive_ && isatty(STDERR_FILENO) != 0
               ? open_line_editor(conversation.questions(), std::move(names))
               : open_piped_lines(command.input.encoding);
}

void Repl::warn(std::string_view message) {
  held_warnings_ ? static_cast<void>(held_warnings_->emplace_back(message)) : console_.warn(message);
}

Observer Repl::observer() {
  Observer observer = meter_.observer();
  observer.progress = [this](const Progress& progress) {
    following_.gather();
    meter_.observer(progress.stage == Stage::kIngest ? conversation_.engine() : nullptr).progress(progress);
  };
  return observer;
}

void Repl::open(std::vector<Document> documents) {
  conversation_.load(std::move(documents), observer());
  announce_device(console_, *conversation_.engine());
  try {
    // After a kill there may be much left to read, and no reason to wait for it.
    if (!command_.files.empty()) read_unread();
  } catch (const Interrupted&) {
    if (!interactive_ || !dismiss_interrupt()) throw;
    console_.note("\nThe rest is read in the background.");
  }
}

void Repl::read_unread() {
  if (conversation_.unread_tokens() > 0)
    announce_mode(console_, conversation_.mode(), conversation_.tokens());
  conversation_.read(command_.no_store ? observer()
                                       : announcing_ingest(observer(), console_, conversation_.kept_bytes(),
                                                           command_.engine));
  console_.clear_status();
}

void Repl::run() {
  try {
    converse();
  } catch (...) {
    store_the_rest();
    throw;
  }
  store_the_rest();
}

// What a pipe has given is nowhere else. This observer heeds no signal.
void Repl::store_the_rest() {
  if (conversation_.name().empty()) return;
  following_.feed(true, {});
  try {
    conversation_.flush();
  } catch (const StoreError& error) {
    throw std::runtime_error(
        fmt::format("the end of '{}' is not saved: {}", printable_line(conversation_.name()), error.what()));
  }
}

void Repl::converse() {
  for (const std::string& file : command_.followed) {
    try {
      follow(file);
    } catch (const std::runtime_error& error) {
      console_.warn(fmt::format("{} is not followed: {}", printable_line(file), error.what()));
    }
  }
  if (interactive_) console_.note("Ask a question, or type /help.");
  while (!done_) {
    bool waiting = true;
    try {
      const std::optional<std::string> message = next_message();
      waiting = stalled_ = false;
      if (!message) break;
      handle(*message);
    } catch (const Interrupted&) {
      if ((waiting && !interactive_) || !dismiss_interrupt()) throw;
      if (!waiting) console_.note("Stopped.");
    } catch (const OutputClosed&) {
      throw;
    } catch (const RankError&) {
      throw;
    } catch (const std::exception& error) {
      console_.error(error.what());
    }
    console_.clear_status();
  }
}

std::optional<std::string> Repl::next_message() {
  const std::optional<std::string> first = next_line("> ");
  if (!first) return std::nullopt;
  // Text of several lines gets a line end before it, so that it is never taken for a command.
  const std::string_view start = trim(*first);
  if (start.find('\n') != std::string_view::npos) return "\n" + *first;
  if (!start.starts_with(kFence)) return std::string(start);
  std::string text = "\n" + std::string(start.substr(kFence.size()));
  bool too_long = false;
  for (std::optional<std::string> line = text; line && !trim(*line).ends_with(kFence);) {
    line = next_line("... ");
    if (line) text.append("\n").append(*line);
    if (std::ssize(text) > LineSource::kMaxBytes) {
      too_long = true;
      text.clear();
    }
  }
  if (too_long) LineSource::throw_too_long();
  if (trim(text).ends_with(kFence)) text.erase(text.rfind(kFence));
  return text;
}

std::optional<std::string> Repl::next_line(const char* prompt) {
  const PatientCtrlC patient(interactive_);
  auto line = std::async(std::launch::async, [&] { return lines_->read(prompt); });
  const auto arrives = [&](std::chrono::milliseconds patience) {
    return line.wait_for(patience) == std::future_status::ready;
  };
  held_warnings_.emplace();
  try {
    // A line that is there already goes before any work.
    for (bool worked = false; !arrives(worked ? 0ms : 20ms);)
      worked = work_behind([&] { return arrives(0ms); });
  } catch (...) {
    lines_->abandon();
    done_ = true;
    held_warnings_.reset();
    throw;
  }
  const std::vector<std::string> warnings = *std::exchange(held_warnings_, std::nullopt);
  for (const std::string& warning : warnings) console_.warn(warning);
  return line.get();
}

bool Repl::work_behind(const std::function<bool()>& wanted) {
  const auto hold = [this](std::string_view message) { warn(message); };
  const Observer watchful{[&](const Progress& progress) {
                            following_.gather();
                            const bool unfinished =
                                progress.stage == Stage::kIngest && progress.done < progress.total;
                            if (unfinished && (wanted() || following_.is_due())) throw Yield();
                          },
                          hold, hold};
  following_.gather();
  if (conversation_.has_unsaved_text() && since_flush_.seconds() > kRetrySeconds) {
    since_flush_ = {};
    try {
      conversation_.flush(watchful);
      warn("all of the conversation is saved now.");
    } catch (const StoreError&) {  // NOLINT(bugprone-empty-catch)
      // The first failure had its warning, and the last is an error at the end.
    }
  }
  try {
    if (following_.is_due()) following_.feed(false, watchful);
    if (stalled_ || conversation_.unread_tokens() == 0) return false;
    conversation_.read(watchful);
  } catch (const Yield&) {
    return true;
  } catch (const std::runtime_error& error) {
    warn(fmt::format("reading in the background has stopped: {}", error.what()));
    stalled_ = true;
  }
  return true;
}

void Repl::handle(std::string_view message) {
  if (is_blank(message)) return;
  if (!is_utf8(message)) throw std::runtime_error("that text is not UTF-8. Put it in a file, and /load it.");
  if (!is_command(message)) return ask(trim(message));
  const std::string_view typed = message.substr(0, message.find_first_of(" \t\n"));
  const std::string_view argument = trim(message.substr(typed.size()));
  const std::string name = lower_ascii(typed);
  const Command* command =
      std::ranges::find(kCommands, name == "/exit" ? "/quit" : std::string_view(name), &Command::name);
  if (command == std::end(kCommands)) {
    throw std::runtime_error(
        fmt::format("there is no command {}. See /help, or send it as text between {} and {}.",
                    fit(printable_line(typed), kWidestEcho), kFence, kFence));
  }
  if (command->argument.empty() != argument.empty() && !command->argument.starts_with('[')) {
    throw std::runtime_error(argument.empty()
                                 ? fmt::format("{0} needs more: {0} {1}", command->name, command->argument)
                                 : fmt::format("{} takes nothing after it.", command->name));
  }
  (this->*command->run)(argument);
}

void Repl::ask_whole(std::string_view message) { ask(message, true); }

void Repl::ask(std::string_view message, bool whole) {
  InputReader(console_, command_.engine.ram_bytes).charge("the message", message);
  following_.feed(true, observer());
  last_answer_.reset();
  last_question_ = message;
  const AnswerPrinter printer{console_, command_.json, [&] { return conversation_.engine(); }};
  // A script wants the same answer however fast the machine reads.
  last_answer_ =
      printer.print(last_question_, observer(), [&](const auto& on_text, const Observer& answering) {
        return whole ? conversation_.ask_whole(message, on_text, answering)
                     : conversation_.ask(message, interactive_, on_text, answering);
      });
  if (!command_.json) print("\n");
  remark_on(*last_answer_, console_);
  if (command_.json_schema_file && !last_answer_->complete) throw cut_json(1);
  if (last_answer_->coverage) console_.note(trimmed(describe_coverage(*last_answer_)));
  if (interactive_ && !last_answer_->sources.empty())
    console_.note(fmt::format("(From {}: see /sources.)",
                              format_counted(std::ssize(last_answer_->sources), "passage")));
  if (last_answer_->unread_tokens > 0) {
    console_.note(fmt::format("({} tokens are still being read, and were searched by their words alone.)",
                              format_count(last_answer_->unread_tokens)));
  }
}

void Repl::load(std::string_view path) {
  if (path == "-") throw std::runtime_error("standard input has the messages. Give a file or a named pipe.");
  const std::int64_t before = conversation_.tokens();
  InputReader input(console_, command_.engine.ram_bytes, command_.input);
  input.take_images([&]() -> const Model& { return conversation_.model(); });
  conversation_.load(input.read_documents(typed_path(path)), observer());
  console_.note(fmt::format("Added {} tokens from {}.", format_count(conversation_.tokens() - before),
                            printable_line(path)));
  try {
    read_unread();
  } catch (const Interrupted&) {
    if (!dismiss_interrupt()) throw;
    console_.note("\nThe rest is read in the background. /undo takes it back.");
  }
}

void Repl::image(std::string_view path) {
  if (conversation_.model().sees()) return load(path);
  throw std::runtime_error(
      fmt::format("this model {}. Chat with one that sees, such as HuggingFaceTB/SmolVLM-256M-Instruct.",
                  conversation_.model().why_text_alone()));
}

void Repl::follow(std::string_view file) {
  const std::int64_t line = following_.start(typed_path(file), observer());
  console_.note(fmt::format("Following {}{}.", printable_line(file),
                            line > 1 ? fmt::format(", after line {}", format_count(line)) : ""));
}

void Repl::unfollow(std::string_view file) {
  following_.feed(true, observer());
  if (following_.stop(typed_path(file)) == 0)
    throw std::runtime_error(fmt::format("{} being followed. See /stats.",
                                         file.empty() ? "nothing is" : printable_line(file) + " is not"));
  console_.note("Stopped following. What was read stays.");
}

void Repl::save(std::string_view name) {
  if (name.size() > kLongestName || printable_line(name) != name)
    throw std::runtime_error(
        fmt::format("a name is one line of up to {} bytes. Choose another.", kLongestName));
  following_.feed(true, observer());
  conversation_.save(std::string(name), observer());
  console_.note(fmt::format("Saved as {}, and kept up to date from now on.", name));
}

void Repl::undo(std::string_view) {
  const std::optional<std::string> undone = conversation_.undo(observer());
  if (!undone) throw std::runtime_error("there is nothing to take back.");
  last_answer_.reset();
  console_.note(fmt::format("Took back: {}", fit(printable_line(*undone), kWidestEcho)));
}

void Repl::reset(std::string_view) {
  const std::string name = conversation_.name();
  if (!name.empty()) following_.feed(true, observer());
  following_.stop("");
  conversation_.reset();
  last_answer_.reset();
  console_.note(
      fmt::format("This is a new conversation.{}",
                  name.empty() ? "" : fmt::format(" The last stays saved as {}.", printable_line(name))));
}

void Repl::sources(std::string_view) {
  if (!last_answer_)
    throw std::runtime_error("there is no finished answer to show sources for. Ask a question.");
  if (command_.json) return print(Json::object({{"sources", sources_as_json(*last_answer_)}}).line());
  if (last_answer_->sources.empty())
    return print("Nothing was reread: the answer came straight from the conversation.\n");
  print(describe_sources(last_question_, *last_answer_, source_width()));
}

void Repl::stats(std::string_view) {
  following_.feed(true, observer());
  console_.clear_status();
  print(describe_stats(conversation_, following_, command_.json));
}

void Repl::help(std::string_view) {
  std::string text;
  for (const Command& command : kCommands)
    text += fmt::format("  {:<18}{}\n", fmt::format("{} {}", command.name, command.argument), command.help);
  text += fmt::format(
      "Anything else is a message. Paste several lines, or type them between {0} and {0}.\n"
      "Ctrl-C stops an answer.\n",
      kFence);
  print(command_.json ? Json::object({{"help", text}}).line() : text);
}

void Repl::quit(std::string_view) { done_ = true; }

}  // namespace longreach::tools
