#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/python/call.h"

namespace longreach::tools::python {

// Options, as they follow a command's name.
using Arguments = std::vector<std::string>;
// Paths, or names with their files' bytes.
using Files = std::vector<std::pair<std::string, std::optional<std::string>>>;

// What a Python object holds: one conversation, or one batch of questions, on a thread of its own. Any thread
// may call it, and nothing blocks. The events of its calls are {"log", "message"}, {"progress"}, {"text"} and
// {"reasoning"}. Each method throws Misuse as Worker::submit() does, and in a forked process.
class Session {
 public:
  explicit Session(bool reports_progress);
  ~Session();

  // As `longreach ask`. Its value is the answers.
  std::shared_ptr<Call> ask_all(Arguments arguments, Files files, std::vector<std::string> questions);

  // As `longreach chat`. The others need it to have succeeded, and are those of Conversation.
  std::shared_ptr<Call> open(Arguments arguments);
  std::shared_ptr<Call> load(Files files);
  std::shared_ptr<Call> read();
  // With `arguments`, this answer is sampled as they say.
  std::shared_ptr<Call> ask(std::string message, std::optional<Arguments> arguments, bool whole,
                            bool streams_text, bool streams_reasoning);
  std::shared_ptr<Call> undo();
  std::shared_ptr<Call> reset();
  std::shared_ptr<Call> save(std::string name);
  std::shared_ptr<Call> close();

  bool closed() const;
  // The conversation as its last call left it, in JSON.
  std::string state() const;

 private:
  struct Impl;
  Impl& own() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace longreach::tools::python
