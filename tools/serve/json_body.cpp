#include "tools/serve/json_body.h"

#include <fmt/core.h>

#include <charconv>
#include <stdexcept>
#include <vector>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::size_t kDeepest = 64;
constexpr std::size_t kMostKeys = 1024;  // Of one object, in which each is looked up in turn.
constexpr int kMostValues = 256 << 10;   // But for the ids of a prompt, which take little room.

// The library's own builder would copy an object's members, and all within them, each time that it grows.
class Builder final : public nlohmann::json_sax<JsonValue> {
 public:
  explicit Builder(WideIntegers wide) : wide_(wide) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_array() override { return add(close().items); }

  bool number_unsigned(number_unsigned_t value) override {
    return wide_ == WideIntegers::kQuoted && value > INT64_MAX ? add(std::to_string(value)) : add(value);
  }

  bool number_float(number_float_t value, const string_t& text) override {
    if (wide_ == WideIntegers::kRounded || text.find_first_not_of("-0123456789") != std::string::npos)
      return add(value);
    if (wide_ == WideIntegers::kQuoted) return add(text);
    return add(JsonValue::binary(std::vector<std::uint8_t>(text.begin(), text.end())));
  }

  bool end_object() override {
    auto [keys, items] = close();
    JsonValue::object_t members;
    members.reserve(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) members[keys[i]] = std::move(items[i]);
    return add(std::move(members));
  }

  bool key(string_t& name) override {
    if (open_.back().keys.size() == kMostKeys)
      throw std::invalid_argument(fmt::format("it has an object of more than {} keys", kMostKeys));
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  JsonValue take() { return std::move(open_.front().items.front()); }

  // The library's message quotes all of the last token, which may be a whole document.
  bool parse_error(std::size_t byte, const std::string& /*token*/,
                   const JsonValue::exception& error) override {
    std::string_view cause = error.what();
    cause = cause.substr(0, std::min(cause.find("; last read"), cause.find(" parsing '")));
    cause.remove_prefix(cause.find(" - ") != std::string_view::npos ? cause.find(" - ") + 3
                                                                    : cause.find("] ") + 2);
    throw std::invalid_argument(fmt::format("it is not JSON, at byte {}: {}", byte, cause));
  }

 private:
  struct Entries {
    std::vector<std::string> keys;
    JsonValue::array_t items;
  };

  bool add(JsonValue value) {
    const bool is_id = value.is_number() && open_.size() > 2 && open_.back().keys.empty() &&
                       !open_[1].keys.empty() &&
                       (open_[1].keys.back() == "prompt" || open_[1].keys.back() == "tokens");
    if (!is_id && ++values_ > kMostValues)
      throw std::invalid_argument(fmt::format("it has more than {} values", kMostValues));
    open_.back().items.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (open_.size() > kDeepest)
      throw std::invalid_argument(fmt::format("it is nested more than {} deep", kDeepest));
    open_.emplace_back();
    return true;
  }

  Entries close() {
    Entries entries = std::move(open_.back());
    open_.pop_back();
    return entries;
  }

  WideIntegers wide_;
  std::vector<Entries> open_{1};
  int values_ = 0;
};

constexpr std::size_t kEscapeBytes = 6;  // As in \u00e9.

// The code unit of the \u escape that starts there, or else 0.
unsigned escaped_unit(std::string_view text, std::size_t at) {
  const std::string_view escape = text.substr(std::min(at, text.size()), kEscapeBytes);
  unsigned unit = 0;
  const bool whole = escape.size() == kEscapeBytes && escape.starts_with("\\u") &&
                     std::from_chars(escape.begin() + 2, escape.end(), unit, 16).ptr == escape.end();
  return whole ? unit : 0;
}

// JavaScript writes half of a pair for a string that was cut within an emoji. Empty if there is none.
std::string without_lone_surrogates(std::string_view text) {
  constexpr unsigned kHigh = 0xD800;
  constexpr unsigned kLow = 0xDC00;
  const auto half_at = [&](std::size_t at) { return escaped_unit(text, at) & ~0x3FFU; };
  std::string mended;
  for (std::size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\', at + 2)) {
    const unsigned half = half_at(at);
    if (half == kHigh && half_at(at + kEscapeBytes) == kLow) {
      at += kEscapeBytes;
    } else if (half == kHigh || half == kLow) {
      if (mended.empty()) mended = text;
      mended.replace(at, kEscapeBytes, "\\ufffd");
    }
  }
  return mended;
}

}  // namespace

JsonValue parse_json(std::string_view text, WideIntegers wide) {
  if (const std::size_t valid = valid_prefix(text); valid < text.size())
    throw std::invalid_argument(fmt::format("it is not UTF-8, at byte {}", valid + 1));
  Builder builder(wide);
  const std::string mended = without_lone_surrogates(text);
  JsonValue::sax_parse(mended.empty() ? text : std::string_view(mended), &builder);
  return builder.take();
}

std::string dump_kept(const JsonValue& value) {
  if (value.is_binary()) return {value.get_binary().begin(), value.get_binary().end()};
  if (value.is_primitive()) return value.dump();
  std::string text;
  for (const auto& [key, item] : value.items()) {
    if (!text.empty()) text += ',';
    if (value.is_object()) text += JsonValue(key).dump() + ':';
    text += dump_kept(item);
  }
  return value.is_object() ? '{' + text + '}' : '[' + text + ']';
}

std::string dump_json(const JsonValue& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, JsonValue::error_handler_t::replace);
}

}  // namespace longreach::tools
