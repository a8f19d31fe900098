#include "tools/console.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "tools/process.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                 spdlog::level::warn, spdlog::level::err};

void replace_line(const std::string& line) { std::fprintf(stderr, "\r%s\x1b[K", line.c_str()); }

}  // namespace

Console::Console()
    : logger_(
          std::make_unique<spdlog::logger>("longreach", std::make_shared<spdlog::sinks::stderr_sink_st>())) {
  // When standard error itself fails, there is nowhere to say so.
  logger_->set_error_handler([](const std::string&) {});
  configure(LogLevel::kInfo, false);
}

Console::Console(Sink sink) : sink_(std::move(sink)), shows_progress_(false) {}

Console::~Console() { clear_status(); }

void Console::configure(LogLevel level, bool quiet) {
  if (sink_) return;
  logger_->set_level(kLevels[static_cast<int>(level)]);
  logger_->set_pattern(level == LogLevel::kDebug ? "%T.%e %v" : "%v");
  shows_progress_ = !quiet && level <= LogLevel::kInfo;
}

int Console::status_width() const {
  const char* terminal = std::getenv("TERM");
  if (!shows_progress_ || (terminal != nullptr && std::string_view(terminal) == "dumb")) return 0;
  // A character in the last column would wrap on some terminals.
  return std::max(0, terminal_width(STDERR_FILENO) - 1);
}

void Console::set_status(std::string_view line) {
  const int width = status_width();
  if (width == 0) return;
  replace_line(fit(printable_line(line), width));
  status_shown_ = true;
}

void Console::clear_status() {
  if (status_shown_) replace_line("");
  status_shown_ = false;
}

void Console::stream(std::string_view piece) {
  if (!shows_progress_) return;
  clear_status();
  std::fputs(printable(piece).c_str(), stderr);
}

void Console::log(LogLevel level, std::string_view message) {
  if (sink_) return sink_(level, printable(message));
  constexpr std::string_view kLabels[] = {"debug: ", "", "warning: ", "error: "};
  const std::string_view label = kLabels[static_cast<int>(level)];
  const spdlog::level::level_enum severity = kLevels[static_cast<int>(level)];
  if (!logger_->should_log(severity)) return;
  clear_status();
  const std::string line = std::string(label) + printable(message);
  logger_->log(severity, spdlog::string_view_t(line));
}

}  // namespace longreach::tools
