#include "models/text/jinja/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "models/utf8.h"

namespace longreach::models::jinja {
namespace {

// Going through a text by characters is about this many times slower than copying it.
constexpr std::int64_t kCharacterCost = 8;

}  // namespace

bool Text::markup_at(std::size_t offset) const {
  return (std::upper_bound(flips_.begin(), flips_.end(), offset) - flips_.begin()) % 2 == 0;
}

void Text::append(std::string_view bytes, bool markup) {
  if (bytes.empty()) return;
  const bool flips = markup != (flips_.size() % 2 == 0);
  Budget::spend_bytes(kCharacterCost);
  lease_.grow(bytes.size() + (flips ? sizeof(std::size_t) : 0));
  if (flips) flips_.push_back(size());
  bytes_ += bytes;
}

void Text::append(const Text& other, std::size_t begin, std::size_t end) {
  auto flip = std::upper_bound(other.flips_.begin(), other.flips_.end(), begin);
  bool markup = (flip - other.flips_.begin()) % 2 == 0;
  for (; flip != other.flips_.end() && *flip < end; ++flip) {
    append(other.view().substr(begin, *flip - begin), markup);
    begin = *flip;
    markup = !markup;
  }
  append(other.view().substr(begin, end - begin), markup);
}

Text Text::slice(std::size_t begin, std::size_t end) const {
  Text part;
  part.append(*this, begin, end);
  return part;
}

std::size_t Text::find(std::string_view needle, std::size_t from) const {
  // std::string::find is quadratic on a needle such as "aaa...b".
  const void* match = memmem(bytes_.data() + from, size() - from, needle.data(), needle.size());
  const std::size_t stop = match != nullptr ? static_cast<const char*>(match) - bytes_.data() : size();
  Budget::spend_bytes(stop - from + needle.size());
  return match != nullptr ? stop : std::string::npos;
}

std::int64_t Text::characters() const {
  Budget::spend_bytes(size());
  return empty() ? 0 : size() - std::count_if(bytes_.begin() + 1, bytes_.end(), utf8::is_continuation);
}

std::size_t Text::next(std::size_t offset) const {
  std::size_t end = offset + 1;
  while (end < size() && utf8::is_continuation(bytes_[end])) ++end;
  Budget::spend_bytes(kCharacterCost + end - offset);
  return end;
}

std::size_t Text::previous(std::size_t offset) const {
  std::size_t begin = offset - 1;
  while (begin > 0 && utf8::is_continuation(bytes_[begin])) --begin;
  Budget::spend_bytes(kCharacterCost + offset - begin);
  return begin;
}

char32_t Text::at(std::size_t offset) const {
  utf8proc_int32_t character = 0;
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(bytes_.data());
  const utf8proc_ssize_t length = utf8proc_iterate(bytes + offset, size() - offset, &character);
  const bool valid = length > 0 && !utf8::is_continuation(bytes_[offset + length]);
  return valid ? character : U'\uFFFD';
}

std::vector<Segment> Text::segments() const {
  std::vector<Segment> result;
  std::size_t begin = 0;
  for (std::size_t run = 0; run <= flips_.size(); ++run) {
    const std::size_t end = run < flips_.size() ? flips_[run] : size();
    if (end > begin) result.push_back({bytes_.substr(begin, end - begin), run % 2 == 0});
    begin = end;
  }
  return result;
}

std::string to_utf8(char32_t character) {
  std::string text;
  utf8::append(text, character);
  return text;
}

bool is_space(char32_t character) {
  const utf8proc_property_t& property = *utf8proc_get_property(character);
  return property.category == UTF8PROC_CATEGORY_ZS || property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_B || property.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

}  // namespace longreach::models::jinja
