#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/jinja/budget.h"
#include "models/text/segment.h"

namespace longreach::models::jinja {

// A string in which every byte remembers whether it is markup. Offsets are in bytes. A character starts at
// every byte that is not a UTF-8 continuation, so invalid input passes through unchanged.
class Text {
 public:
  Text() = default;
  Text(std::string_view bytes, bool markup) { append(bytes, markup); }

  std::string_view view() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  bool markup_at(std::size_t offset) const;
  bool all_markup() const { return flips_.empty(); }

  void append(std::string_view bytes, bool markup);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, std::size_t begin, std::size_t end);
  Text slice(std::size_t begin, std::size_t end) const;

  // The offset of the first match at or after `from`, or npos. Linear in the worst case.
  std::size_t find(std::string_view needle, std::size_t from = 0) const;

  std::int64_t characters() const;
  std::size_t next(std::size_t offset) const;
  std::size_t previous(std::size_t offset) const;
  // The character that starts here, or U+FFFD if it is invalid.
  char32_t at(std::size_t offset) const;

  std::vector<Segment> segments() const;

 private:
  std::string bytes_;
  std::vector<std::size_t> flips_;  // where the origin changes, counting from markup
  Lease lease_;
};

std::string to_utf8(char32_t character);

// As Python's str.isspace.
bool is_space(char32_t character);

}  // namespace longreach::models::jinja
