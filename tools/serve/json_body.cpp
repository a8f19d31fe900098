#include "tools/serve/json_body.h"

#include <fmt/core.h>

#include <stdexcept>
#include <vector>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::size_t kDeepest = 64;
constexpr int kMostKeys = 1024;         // Of one object, in which each is looked up in turn.
constexpr int kMostPieces = 256 << 10;  // Strings, keys, arrays and objects, each of which is allocated.

class Limits final : public nlohmann::json_sax<JsonValue> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool string(string_t& /*value*/) override { return count(); }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& /*name*/) override {
    if (++keys_.back() > kMostKeys)
      throw std::invalid_argument(fmt::format("it has an object of more than {} keys", kMostKeys));
    return count();
  }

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
  bool count() {
    if (++pieces_ <= kMostPieces) return true;
    throw std::invalid_argument(fmt::format("it has more than {} strings, arrays and objects", kMostPieces));
  }

  bool open() {
    if (keys_.size() == kDeepest)
      throw std::invalid_argument(fmt::format("it is nested more than {} deep", kDeepest));
    keys_.push_back(0);
    return count();
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  std::vector<int> keys_;  // Of each open object or array.
  int pieces_ = 0;
};

}  // namespace

JsonValue parse_json(std::string_view text) {
  if (const std::size_t valid = valid_prefix(text); valid < text.size())
    throw std::invalid_argument(fmt::format("it is not UTF-8, at byte {}", valid + 1));
  Limits limits;
  JsonValue::sax_parse(text, &limits);
  return JsonValue::parse(text);
}

}  // namespace longreach::tools
