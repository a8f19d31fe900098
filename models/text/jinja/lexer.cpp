#include "models/text/jinja/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "models/text/jinja/error.h"
#include "models/text/jinja/text.h"

namespace longreach::models::jinja {
namespace {

// Looking a name up counts as one step, so it must not take long.
constexpr std::size_t kMaxNameBytes = 256;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

// Drops a byte-order mark, makes every line end in LF, and drops the last line's end.
Text normalise(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string clean;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) clean += source[i] == '\r' ? '\n' : source[i];
  }
  if (clean.ends_with('\n')) clean.pop_back();
  return {clean, true};
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(normalise(source)) {}

  std::vector<Lexeme> run() && {
    while (!rest().empty()) {
      data();
      if (!rest().empty()) tag();
    }
    emit(Lexeme::Type::kEnd, "");
    return std::move(lexemes_);
  }

 private:
  std::string_view rest() const { return source_.view().substr(offset_); }
  char peek(std::size_t ahead = 0) const { return ahead < rest().size() ? rest()[ahead] : '\0'; }
  void emit(Lexeme::Type type, std::string_view text) {
    lexemes_.push_back({type, std::string(text), line_});
  }
  [[noreturn]] void fail(std::string_view cause) const {
    throw Error(fmt::format("line {}: {}", line_, cause));
  }

  std::string_view take(std::size_t bytes) {
    const std::string_view taken = rest().substr(0, bytes);
    line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
    offset_ += taken.size();
    return taken;
  }

  void skip_spaces() {
    while (!rest().empty() && is_space(source_.at(offset_))) take(source_.next(offset_) - offset_);
  }

  void data() {
    std::size_t size = 0;
    const auto opens = [](char c) { return c == '{' || c == '%' || c == '#'; };
    while (size < rest().size() && !(peek(size) == '{' && opens(peek(size + 1)))) ++size;

    const char sign = peek(size + 2);
    const bool block = size < rest().size() && peek(size + 1) != '{';
    std::size_t end = offset_ + size;
    if (sign == '-' || (block && sign != '+')) {
      std::size_t bare = end;
      while (bare > offset_ && is_space(source_.at(source_.previous(bare))) &&
             (sign == '-' || source_.view()[bare - 1] != '\n')) {
        bare = source_.previous(bare);
      }
      if (sign == '-' || bare == 0 || source_.view()[bare - 1] == '\n') end = bare;
    }
    if (end > offset_) emit(Lexeme::Type::kData, rest().substr(0, end - offset_));
    take(size);
  }

  void tag() {
    const std::string_view open = take(2);
    if (peek() == '-' || peek() == '+') take(1);
    if (open == "{#") {
      const std::size_t size = rest().find("#}");
      if (size == std::string_view::npos) fail("a comment is not closed");
      take(size > 0 && (peek(size - 1) == '-' || peek(size - 1) == '+') ? size - 1 : size);
      close("#}");
      return;
    }
    const std::string_view closer = open == "{{" ? "}}" : "%}";
    emit(Lexeme::Type::kSymbol, open);
    braces_ = 0;
    for (skip_spaces(); braces_ > 0 || !close(closer); skip_spaces()) {
      if (rest().empty()) fail(fmt::format("expected '{}', found the end of the template", closer));
      lexeme();
    }
  }

  // Takes the closing delimiter, if it is next, and the white space that goes with it.
  bool close(std::string_view closer) {
    const char sign = peek();
    const std::size_t signs = sign == '-' || (sign == '+' && closer != "}}") ? 1 : 0;
    if (!rest().substr(signs).starts_with(closer)) return false;
    if (closer != "#}") emit(Lexeme::Type::kSymbol, closer);
    take(signs + closer.size());
    if (sign == '-') skip_spaces();
    if (signs == 0 && closer != "}}" && peek() == '\n') take(1);
    return true;
  }

  void lexeme() {
    const char first = peek();
    if (first == '"' || first == '\'') return string();
    if (is_digit(first)) return number();
    if (is_letter(first)) {
      std::size_t size = 1;
      while (is_letter(peek(size)) || is_digit(peek(size))) ++size;
      if (size > kMaxNameBytes) fail("a name is too long");
      return emit(Lexeme::Type::kName, take(size));
    }
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (rest().starts_with(pair)) return emit(Lexeme::Type::kSymbol, take(2));
    }
    if (first == '{') ++braces_;
    if (first == '}') --braces_;
    emit(Lexeme::Type::kSymbol, take(source_.next(offset_) - offset_));
  }

  void number() {
    const auto digits_from = [&](std::size_t ahead) {
      while (is_digit(peek(ahead))) ++ahead;
      return ahead;
    };
    std::size_t size = digits_from(0);
    const bool is_index = source_.view()[offset_ - 1] == '.';  // as in rows.0.1
    if (!is_index && peek(size) == '.' && is_digit(peek(size + 1))) size = digits_from(size + 1);
    if (peek(size) == 'e' || peek(size) == 'E') {
      const std::size_t exponent = size + (peek(size + 1) == '-' || peek(size + 1) == '+' ? 2 : 1);
      if (is_digit(peek(exponent))) size = digits_from(exponent);
    }
    emit(Lexeme::Type::kNumber, take(size));
  }

  void string() {
    const int first_line = line_;
    const char quote = take(1)[0];
    std::string text;
    while (peek() != quote) {
      if (rest().empty()) {
        line_ = first_line;
        fail("a string is not closed");
      }
      const char c = take(1)[0];
      text += c == '\\' ? escape() : std::string(1, c);
    }
    take(1);
    lexemes_.push_back({Lexeme::Type::kString, std::move(text), first_line});
  }

  // What the escape after a backslash stands for. As in Python, an unknown one keeps its backslash.
  std::string escape() {
    const char letter = peek();
    if (const std::size_t i = std::string_view("\\'\"abfnrtv\n").find(letter); i != std::string_view::npos) {
      take(1);
      return letter == '\n' ? "" : std::string(1, "\\'\"\a\b\f\n\r\t\v"[i]);
    }
    const bool octal = letter >= '0' && letter <= '7';
    if (!octal && letter != 'x' && letter != 'u' && letter != 'U') return "\\";
    if (!octal) take(1);
    const std::size_t width = octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    const std::string_view digits = rest().substr(0, width);
    std::uint32_t character = 0;
    const char* end =
        std::from_chars(digits.data(), digits.data() + digits.size(), character, octal ? 8 : 16).ptr;
    if ((take(end - digits.data()).size() != width && !octal) || character > 0x10FFFF)
      fail("a bad escape in a string");
    return to_utf8(character);
  }

  Text source_;
  std::size_t offset_ = 0;
  int line_ = 1;
  int braces_ = 0;  // open dicts, inside which }} does not end the tag
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) { return Lexer(source).run(); }

}  // namespace longreach::models::jinja
