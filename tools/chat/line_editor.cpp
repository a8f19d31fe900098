#include <fmt/core.h>
#include <histedit.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <utility>

#include "tools/chat/completion.h"
#include "tools/chat/line_source.h"
#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr int kHistoryLines = 1000;
// A terminal that was asked to puts a paste between these two.
constexpr std::string_view kPasteStart = "\x1b[200~";
constexpr std::string_view kPasteEnd = "\x1b[201~";
constexpr std::size_t kLongestShownPaste = 512;

// Asks for that, while it lasts.
struct BracketedPaste {
  BracketedPaste() { std::fputs("\x1b[?2004h", stderr); }
  BracketedPaste(const BracketedPaste&) = delete;
  BracketedPaste& operator=(const BracketedPaste&) = delete;
  ~BracketedPaste() { std::fputs("\x1b[?2004l", stderr); }
};

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

// libedit draws on standard error, so that standard output has only the answers. It gets its characters from
// here, where pastes are set aside, and where a wait can be given up.
class LineEditor : public LineSource {
 public:
  LineEditor(const std::vector<std::string>& past, std::vector<std::string> commands)
      : commands_(std::move(commands)) {
    std::setlocale(LC_CTYPE, "C.UTF-8");
    history_.reset(history_init());
    editor_.reset(el_init("longreach", stdin, stderr, stderr));
    if (!history_ || !editor_) throw std::bad_alloc();
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, kHistoryLines);
    history(history_.get(), &event, H_SETUNIQUE, 1);
    for (const std::string& line : past) history(history_.get(), &event, H_ENTER, shown_form(line).c_str());

    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_HIST, history, history_.get());
    el_set(
        editor, EL_PROMPT, +[](EditLine* from) { return const_cast<char*>(of(from).prompt_); });
    el_wset(
        editor, EL_GETCFN, +[](EditLine* from, wchar_t* character) { return of(from).supply(*character); });
    el_set(
        editor, EL_ADDFN, "complete", "Complete a command or a path",
        +[](EditLine* from, int) { return of(from).complete_line(); });
    for (const auto& [keys, action] : {std::pair("^I", "complete"),
                                       {"^R", "em-inc-search-prev"},
                                       {"^W", "ed-delete-prev-word"},
                                       {"\\e[3~", "ed-delete-next-char"},
                                       {"\\e[1~", "ed-move-to-beg"},
                                       {"\\e[4~", "ed-move-to-end"},
                                       {"\\e[1;5C", "em-next-word"},
                                       {"\\e[1;5D", "ed-prev-word"}})
      el_set(editor, EL_BIND, keys, action, nullptr);
    el_source(editor, nullptr);
  }

  std::optional<std::string> read(const char* prompt) override {
    prompt_ = prompt;
    raw_mode_.reset();
    el_resize(editor_.get());
    // Before the prompt shows, since the terminal would swallow a Ctrl-D that came in its line mode.
    el_set(editor_.get(), EL_PREP_TERM, 1);
    const BracketedPaste bracketed;
    int count = 0;
    const char* typed = el_gets(editor_.get(), &count);
    if (typed == nullptr || failure_) {
      std::fputs("\n", stderr);
      if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
      return std::nullopt;
    }
    std::string line = typed;
    if (line.ends_with('\n')) line.pop_back();
    if (HistEvent event; !is_blank(line)) history(history_.get(), &event, H_ENTER, line.c_str());
    return expand(line);
  }

 private:
  static LineEditor& of(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return *static_cast<LineEditor*>(self);
  }

  // No exception may pass through libedit.
  int supply(wchar_t& character) try {
    const std::optional<wchar_t> next = next_character();
    character = next.value_or(0);
    return next ? 1 : 0;
  } catch (...) {
    failure_ = std::current_exception();
    // Ctrl-C makes a terminal drop its input, and with that the end of a paste.
    if (keys_.starts_with(kPasteStart)) keys_.clear();
    return 0;
  }

  std::optional<wchar_t> next_character() {
    for (bool waited = false;; waited = true) {
      check_interrupt();
      if (keys_.starts_with(kPasteStart) && !take_paste()) return std::nullopt;
      std::string_view rest = keys_;
      const Character first = rest.empty() ? Character() : take_character(rest);
      // The rest of a character or of a paste's mark may be on its way.
      if (!keys_.empty() && (waited || (first.valid() && !kPasteStart.starts_with(keys_)))) {
        const std::int32_t code = first.code;
        keys_.erase(0, first.bytes.size());
        if (code >= 0) return static_cast<wchar_t>(code);
        continue;
      }
      keep_raw_mode();
      if (!receive(keys_)) return std::nullopt;
    }
  }

  // Puts what is to be shown of a paste in its place among the keys.
  bool take_paste() {
    bool too_long = false;
    std::size_t end = 0;
    for (std::size_t searched = 0; (end = keys_.find(kPasteEnd, searched)) == std::string::npos;) {
      check_interrupt();
      if (std::ssize(keys_) > kMaxBytes) {
        too_long = true;
        keys_.erase(kPasteStart.size(), keys_.size() - kPasteStart.size() - kPasteEnd.size());
      }
      searched = keys_.size() - std::min(keys_.size(), kPasteEnd.size());
      if (!receive(keys_)) return false;
    }
    const std::string paste =
        with_plain_line_ends(std::string_view(keys_).substr(kPasteStart.size(), end - kPasteStart.size()));
    keys_.replace(0, end + kPasteEnd.size(), too_long ? "" : shown_form(paste));
    if (too_long) throw_too_long();
    return true;
  }

  // Text that is long, or is more than a printable line, is edited as a label.
  std::string shown_form(const std::string& text) {
    if (text.size() <= kLongestShownPaste && printable_line(text) == text) return text;
    const std::int64_t lines = std::ranges::count(trim(text), '\n') + 1;
    return pastes_
        .emplace_back(fmt::format("[paste {}: {}]", pastes_.size() + 1, format_counted(lines, "line")), text)
        .first;
  }

  // Where a paste has several lines, it becomes a paragraph of its own.
  std::string expand(std::string_view line) const {
    std::string message;
    while (!line.empty()) {
      const auto paste =
          std::ranges::find_if(pastes_, [&](const auto& entry) { return line.starts_with(entry.first); });
      if (paste == pastes_.end()) {
        message += line.front();
        line.remove_prefix(1);
        continue;
      }
      const char* gap = trim(paste->second).find('\n') != std::string_view::npos ? "\n\n" : "";
      message.append(gap).append(paste->second).append(gap);
      line.remove_prefix(paste->first.size());
    }
    return message;
  }

  // After Ctrl-Z and fg, the terminal is as the shell left it.
  void keep_raw_mode() {
    termios now{};
    if (tcgetattr(STDIN_FILENO, &now) != 0) return;
    if ((now.c_lflag & ICANON) == 0) {
      raw_mode_ = now;
    } else if (raw_mode_ && tcgetpgrp(STDIN_FILENO) == getpgrp()) {
      tcsetattr(STDIN_FILENO, TCSADRAIN, &*raw_mode_);
    }
  }

  unsigned char complete_line() const {
    const LineInfo& line = *el_line(editor_.get());
    const std::string rest = complete({line.buffer, line.cursor}, commands_);
    return !rest.empty() && el_insertstr(editor_.get(), rest.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
  }

  std::vector<std::string> commands_;
  std::unique_ptr<History, void (*)(History*)> history_{nullptr, history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, el_end};
  const char* prompt_ = "";
  std::string keys_;
  std::vector<std::pair<std::string, std::string>> pastes_;  // By label.
  std::optional<termios> raw_mode_;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<LineSource> open_line_editor(const std::vector<std::string>& history,
                                             std::vector<std::string> commands) {
  return std::make_unique<LineEditor>(history, std::move(commands));
}

}  // namespace longreach::tools
