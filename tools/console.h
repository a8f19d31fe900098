#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace spdlog {
class logger;
}

namespace longreach::tools {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Standard error: the log and, on a terminal, one status line below it. Everything is made printable on the
// way out. One thread at a time may use it.
class Console {
 public:
  using Sink = std::function<void(LogLevel, std::string_view)>;

  Console();
  // One that leaves standard error alone. The sink gets the messages of every level, and no progress shows.
  explicit Console(Sink sink);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  // Progress shows at kInfo and below, unless `quiet`.
  void configure(LogLevel level, bool quiet);

  void log(LogLevel level, std::string_view message);
  void debug(std::string_view message) { log(LogLevel::kDebug, message); }
  void note(std::string_view message) { log(LogLevel::kInfo, message); }
  void warn(std::string_view message) { log(LogLevel::kWarning, message); }
  void error(std::string_view message) { log(LogLevel::kError, message); }

  // Text as it comes, with no line end of its own. It shows when progress does.
  void stream(std::string_view piece);

  bool shows_progress() const { return shows_progress_; }
  // The columns of the status line; 0 where there is none, and set_status() does nothing.
  int status_width() const;
  void set_status(std::string_view line);
  // Call it before writing to standard output, which may be the same terminal.
  void clear_status();

 private:
  std::unique_ptr<spdlog::logger> logger_;
  Sink sink_;
  bool shows_progress_ = true;
  bool status_shown_ = false;
};

}  // namespace longreach::tools
