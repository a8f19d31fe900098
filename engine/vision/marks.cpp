#include "engine/vision/marks.h"

#include <random>

namespace longreach {
namespace {

constexpr std::string_view kObject = "\uFFFC";
// A number is written as 32 bits, each four of them a character from U+E000 on. Those are for private use,
// and so are neither letters nor white space.
constexpr std::string_view kDigitStart = "\xEE\x80";
constexpr int kDigits = 8;
constexpr std::size_t kDigitBytes = 3;
constexpr std::size_t kNumberBytes = kDigits * kDigitBytes;

std::string write_number(std::int64_t number) {
  std::string text;
  for (int digit = 0; digit < kDigits; ++digit)
    text.append(kDigitStart).push_back(static_cast<char>(0x80 | (number >> 4 * digit & 0xF)));
  return text;
}

std::int64_t read_number(std::string_view text) {
  std::int64_t number = 0;
  for (int digit = 0; digit < kDigits; ++digit)
    number |= std::int64_t{text[digit * kDigitBytes + kDigitStart.size()] & 0xF} << 4 * digit;
  return number;
}

const std::string& secret() {
  static const std::string text = [] {
    std::random_device random;
    return std::string(kObject) + write_number(random()) + write_number(random());
  }();
  return text;
}

}  // namespace

std::string write_mark(std::int64_t first_row, std::int64_t rows) {
  return secret() + write_number(first_row) + write_number(rows);
}

std::vector<Mark> find_marks(std::string_view text) {
  const std::size_t size = secret().size() + 2 * kNumberBytes;
  std::vector<Mark> marks;
  for (std::size_t at = 0;
       (at = text.find(secret(), at)) != std::string_view::npos && at + size <= text.size(); at += size) {
    const std::string_view numbers = text.substr(at + secret().size());
    marks.push_back({{static_cast<std::int64_t>(at), static_cast<std::int64_t>(at + size)},
                     read_number(numbers),
                     read_number(numbers.substr(kNumberBytes))});
  }
  return marks;
}

bool is_picture(std::string_view text) { return text.starts_with(secret()); }

std::int64_t picture_rows(std::string_view text) {
  std::int64_t rows = 0;
  for (const Mark& mark : find_marks(text)) rows += mark.rows;
  return rows;
}

std::string without_marks(std::string_view text) {
  std::string plain;
  std::int64_t done = 0;
  for (const Mark& mark : find_marks(text)) {
    plain.append(Extent{done, mark.extent.begin}.of(text)).append(kObject);
    done = mark.extent.end;
  }
  return plain.append(text.substr(done));
}

}  // namespace longreach
