#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "models/input_file.h"
#include "models/json_file.h"
#include "models/text/tokenizer_errors.h"

// The tables of a tokenizer.json have up to a million entries, which a JSON library would take most of a
// start to parse. So they are read by hand, in one pass through a small buffer. Failures are ModelError.
namespace longreach::models {

// Reads the JSON of a file a character at a time.
class JsonCursor {
 public:
  static constexpr int kEnd = -1;

  explicit JsonCursor(const InputFile& file) : file_(file) {}

  // The next character that is not white space.
  int peek() {
    do {
      const auto* found = std::ranges::find_if(
          rest_, [](char byte) { return byte != ' ' && byte != '\n' && byte != '\t' && byte != '\r'; });
      rest_.remove_prefix(found - rest_.begin());
      if (!rest_.empty()) return static_cast<unsigned char>(rest_.front());
    } while (refill());
    return kEnd;
  }

  bool accept(char wanted) {
    if (peek() != wanted) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void expect(char wanted) {
    if (!accept(wanted)) fail();
  }

  char take() {
    if (rest_.empty() && !refill()) fail();
    const char byte = rest_.front();
    rest_.remove_prefix(1);
    return byte;
  }

  // A string as the file spells it, without its quotes. It lasts until the next call.
  std::string_view spelling() {
    expect('"');
    const auto* stop = std::ranges::find_if(
        rest_, [](char byte) { return byte == '"' || byte == '\\' || is_control(byte); });
    if (stop != rest_.end() && *stop == '"') {
      const std::string_view plain(rest_.begin(), stop);
      rest_.remove_prefix(plain.size() + 1);
      return plain;
    }
    spelled_.clear();
    for (char byte = take(); byte != '"'; byte = take()) {
      if (is_control(byte)) fail();
      spelled_ += byte;
      if (byte == '\\') spelled_ += take();
    }
    return spelled_;
  }

  // The same, with its escapes replaced.
  std::string_view string() {
    const std::string_view spelled = spelling();
    if (spelled.find('\\') == std::string_view::npos) return spelled;
    const auto value = nlohmann::json::parse(fmt::format("\"{}\"", spelled), nullptr, false);
    if (!value.is_string()) fail();
    return spelled_ = value.get<std::string>();
  }

  template <class Number>
  Number number() {
    constexpr std::size_t kMostDigits = 64;
    peek();
    if (rest_.size() < kMostDigits) refill();
    Number value{};
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc() || !std::isfinite(value)) fail();
    rest_.remove_prefix(end - rest_.begin());
    return value;
  }

  // Calls read() for each item of a list or an object that has just been opened.
  void for_each_item(char closing, const auto& read) {
    if (accept(closing)) return;
    do {
      read();
    } while (accept(','));
    expect(closing);
  }

 private:
  static bool is_control(char byte) { return static_cast<unsigned char>(byte) < ' '; }

  [[noreturn]] void fail() const {
    throw tokenizer_errors::damaged(
        fmt::format("it stops being a tokenizer's JSON at byte {}", offset_ - std::ssize(rest_)));
  }

  // Keeps what has not been taken. Returns whether the file had more.
  bool refill() {
    constexpr std::int64_t kBufferBytes = 64 << 10;
    if (offset_ == file_.size()) return false;
    offset_ -= std::ssize(rest_);
    buffer_.resize(std::min(kBufferBytes, file_.size() - offset_));
    file_.read(offset_, std::as_writable_bytes(std::span(buffer_)));
    offset_ += std::ssize(buffer_);
    rest_ = buffer_;
    return true;
  }

  const InputFile& file_;
  std::int64_t offset_ = 0;  // Of the buffer's end.
  std::string buffer_, spelled_;
  std::string_view rest_;
};

// Calls read_table(key, cursor) before the list or object of "vocab" and of "merges" in "model". That takes
// all of it and returns true, or none. The result is the JSON of the rest, with a null for each table taken.
std::string scan_tokenizer_json(const std::filesystem::path& path,
                                const std::function<bool(std::string_view, JsonCursor&)>& read_table);

}  // namespace longreach::models
