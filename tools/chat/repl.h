#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/chat/following.h"
#include "tools/chat/line_source.h"
#include "tools/commands.h"
#include "tools/progress.h"

namespace longreach::tools {

// The loop of `chat`. The engine stays on the calling thread, and reads followed text while another waits for
// the user. What it is given must outlive it.
class Repl {
 public:
  Repl(const ChatCommand& command, Conversation& conversation, Console& console);

  // Adds documents, or with none only loads the weights, and reads what is unread.
  void open(std::vector<Document> documents);
  // Follows the files of the command line, and goes on until the input ends. Throws Interrupted, OutputClosed
  // and RankError, and std::runtime_error if a saved conversation is left with text that is not on disk. Any
  // other failure ends only its own command.
  void run();

 private:
  struct Command {
    std::string_view name;
    std::string_view argument;  // Empty if it takes none, and in brackets if it may be left out.
    std::string_view help;
    void (Repl::*run)(std::string_view argument);
  };
  static const Command kCommands[];

  void converse();
  void store_the_rest();
  std::optional<std::string> next_message();
  std::optional<std::string> next_line(const char* prompt);
  // Returns whether there was anything to do. It stops as soon as it is `wanted` for something else.
  bool work_behind(const std::function<bool()>& wanted);
  void handle(std::string_view message);
  void ask(std::string_view message, bool whole = false);
  void ask_whole(std::string_view message);
  void read_unread();
  // Warnings wait while the user is typing.
  void warn(std::string_view message);
  Observer observer();

  void load(std::string_view path);
  void image(std::string_view path);
  void follow(std::string_view file);
  void unfollow(std::string_view file);
  void save(std::string_view name);
  void undo(std::string_view);
  void reset(std::string_view);
  void sources(std::string_view);
  void stats(std::string_view);
  void help(std::string_view);
  void quit(std::string_view);

  const ChatCommand& command_;
  Conversation& conversation_;
  Console& console_;
  const bool interactive_;
  ProgressMeter meter_{console_};
  Following following_;
  std::unique_ptr<LineSource> lines_;
  std::optional<std::vector<std::string>> held_warnings_;
  bool stalled_ = false;  // Work behind the prompt has failed, and waits for the next message.
  bool done_ = false;
  Stopwatch since_flush_;
  std::string last_question_;
  std::optional<Answer> last_answer_;
};

}  // namespace longreach::tools
