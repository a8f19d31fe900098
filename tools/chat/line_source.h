#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace longreach::tools {

// Standard input, a line at a time. It may be read on a thread of its own, while the engine works.
class LineSource {
 public:
  // The longest line or paste.
  static constexpr std::int64_t kMaxBytes = 16 << 20;

  virtual ~LineSource() = default;

  // Without its end, or nothing at the end of the input. Throws Interrupted, also after abandon(), and
  // std::runtime_error for a line that is too long, which is then dropped.
  virtual std::optional<std::string> read(const char* prompt) = 0;
  // Any thread may call it.
  void abandon() { abandoned_ = true; }

  [[noreturn]] static void throw_too_long();

 protected:
  // Waits a moment for bytes, and appends them. Returns false at the end of the input. Throws Interrupted
  // after abandon().
  bool receive(std::string& bytes) const;

 private:
  std::atomic<bool> abandoned_ = false;
};

// For a pipe or a file. It shows no prompt.
std::unique_ptr<LineSource> open_piped_lines(std::optional<std::string> encoding);

// For a terminal: editing, history, completion and pastes. Ctrl-C drops the line.
std::unique_ptr<LineSource> open_line_editor(const std::vector<std::string>& history,
                                             std::vector<std::string> commands);

}  // namespace longreach::tools
