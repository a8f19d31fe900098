#include "tools/options/option_values.h"

#include <fmt/core.h>

#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

template <typename Number>
Number between(Number value, Number least, Number most, const std::string& text) {
  if (value >= least && value <= most) return value;
  throw std::invalid_argument(fmt::format("expected a value from {} to {}, found '{}'", least, most, text));
}

}  // namespace

std::int64_t count_between(const std::string& text, std::int64_t least, std::int64_t most) {
  return between(parse_count(text), least, most, text);
}

std::vector<std::string> split_list(const std::string& text) {
  std::vector<std::string> items;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::string item = text.substr(begin, text.find(',', begin) - begin);
    items.emplace_back(trim(item));
    begin += item.size() + 1;
  }
  return items;
}

std::vector<std::int64_t> count_list(const std::string& text, std::int64_t least) {
  std::vector<std::int64_t> counts;
  for (const std::string& item : split_list(text)) counts.push_back(count_between(item, least));
  return counts;
}

double real_between(const std::string& text, double least, double most) {
  return between(parse_real(text), least, most, text);
}

std::int64_t size_cap(const std::string& text) {
  const std::int64_t bytes = parse_size(text);
  // "--ram 8" is a forgotten unit far more often than it is eight bytes.
  if (bytes > 0 && bytes < 1024) {
    throw std::invalid_argument(fmt::format("'{}' is {} bytes. Add a unit, as in 8G or 512M", text, bytes));
  }
  return bytes;
}

std::string_view not_empty(std::string_view text) {
  if (text.empty()) throw std::invalid_argument("the value is empty");
  return text;
}

std::string_view utf8_text(std::string_view text) {
  if (!is_utf8(text))
    throw std::invalid_argument("the text is not UTF-8. Set the terminal or script to UTF-8");
  return text;
}

std::string question_text(const std::string& text) {
  const std::string_view question = trim(utf8_text(text));
  if (question.empty()) throw std::invalid_argument("the question is blank");
  return std::string(question);
}

std::vector<std::int64_t> gpu_sizes(const std::string& text) {
  constexpr std::int64_t kMostGpus = 1024;
  constexpr std::int64_t kLargest = std::int64_t{16} << 40;
  std::vector<std::int64_t> sizes;
  for (const std::string& item : split_list(text)) {
    const std::size_t times = item.find_first_of("xX");
    const bool several = times != std::string::npos;
    const std::int64_t count = several ? count_between(item.substr(0, times), 1, kMostGpus) : 1;
    const std::int64_t bytes = size_cap(several ? item.substr(times + 1) : item);
    if (bytes == 0 || bytes > kLargest || std::ssize(sizes) + count > kMostGpus)
      throw std::invalid_argument(
          fmt::format("expected up to {} sizes from 1K to 16T, found '{}'", kMostGpus, item));
    sizes.insert(sizes.end(), count, bytes);
  }
  return sizes;
}

}  // namespace longreach::tools
