#include "tools/option_values.h"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

template <typename Number>
Number between(Number value, Number least, Number most, const std::string& text) {
  if (value >= least && value <= most) return value;
  throw std::invalid_argument(fmt::format("expected a value from {} to {}, found '{}'", least, most, text));
}

std::filesystem::path folder_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

}  // namespace

std::int64_t count_between(const std::string& text, std::int64_t least, std::int64_t most) {
  return between(parse_count(text), least, most, text);
}

std::vector<std::int64_t> count_list(const std::string& text) {
  std::vector<std::int64_t> counts;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::string item = text.substr(begin, text.find(',', begin) - begin);
    counts.push_back(count_between(std::string(trim(item)), 0));
    begin += item.size() + 1;
  }
  return counts;
}

float real_between(const std::string& text, double least, double most) {
  return static_cast<float>(between(parse_real(text), least, most, text));
}

std::int64_t size_cap(const std::string& text) {
  const std::int64_t bytes = parse_size(text);
  // "--ram 8" is a forgotten unit far more often than it is eight bytes.
  if (bytes > 0 && bytes < 1024) {
    throw std::invalid_argument(fmt::format("'{}' is {} bytes. Add a unit, as in 8G or 512M", text, bytes));
  }
  return bytes;
}

const std::string& not_empty(const std::string& text) {
  if (text.empty()) throw std::invalid_argument("the value is empty");
  return text;
}

const std::string& utf8_text(const std::string& text) {
  if (!is_utf8(text))
    throw std::invalid_argument("the text is not UTF-8. Set the terminal or script to UTF-8");
  return text;
}

std::string question_text(const std::string& text) {
  const std::string_view question = trim(utf8_text(text));
  if (question.empty()) throw std::invalid_argument("the question is blank");
  return std::string(question);
}

void check_device(const std::string& text) {
  if (text == "cuda" || text.starts_with("cuda:")) {
    throw std::invalid_argument("this build has no CUDA back end. Use --device cpu");
  }
  one_of<bool>(text, {{"auto", true}, {"cpu", true}});
}

std::filesystem::path default_store() {
  // The XDG specification has a relative path ignored.
  if (const auto cache = folder_in("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "longreach";
  std::filesystem::path home = folder_in("HOME");
  if (home.empty()) {
    const passwd* user = getpwuid(getuid());
    home = user != nullptr ? user->pw_dir : "/var/tmp";
  }
  return home / ".cache" / "longreach";
}

}  // namespace longreach::tools
