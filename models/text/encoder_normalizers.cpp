#include "models/text/encoder_normalizers.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <utf8proc.h>

#include "models/text/normalizer.h"
#include "models/text/tokenizer_errors.h"
#include "models/utf8.h"

namespace longreach::models {
namespace {

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

// The text that write(code, out) makes of the characters.
std::string rewritten(std::string_view text, const auto& write) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const utf8::Character character = utf8::first(text);
    write(character.code, out);
    text.remove_prefix(character.size);
  }
  return out;
}

bool is_dropped_by_bert(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const utf8proc_category_t category = category_of(code);
  return code == U'\uFFFD' || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO;
}

// Hugging Face's ranges, in which Extension E starts 0x100 later than in Unicode.
bool is_chinese(char32_t code) {
  constexpr std::array<std::array<char32_t, 2>, 7> kRanges{{{0x3400, 0x4DBF},
                                                            {0x4E00, 0x9FFF},
                                                            {0xF900, 0xFAFF},
                                                            {0x20000, 0x2A6DF},
                                                            {0x2A700, 0x2B81F},
                                                            {0x2B920, 0x2CEAF},
                                                            {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(kRanges,
                             [&](const auto& range) { return range[0] <= code && code <= range[1]; });
}

std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const std::size_t value = kDigits.find(digit);
    if (value == std::string_view::npos)
      throw tokenizer_errors::damaged("precompiled_charsmap is not base64");
    bits = bits << 6 | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

// The size of the first grapheme cluster of a text that is not empty.
std::size_t grapheme_size(std::string_view text) {
  utf8::Character last = utf8::first(text);
  utf8proc_int32_t state = 0;
  std::size_t size = last.size;
  for (; size < text.size(); size += last.size) {
    const utf8::Character next = utf8::first(text.substr(size));
    if (utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(last.code),
                                         static_cast<utf8proc_int32_t>(next.code), &state)) {
      break;
    }
    last = next;
  }
  return size;
}

}  // namespace

bool is_white_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  const utf8proc_category_t category = category_of(code);
  return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_bert_punctuation(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return category >= UTF8PROC_CATEGORY_PC &&
         category <= (code < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

std::string_view strip_white_space(std::string_view text, bool left, bool right) {
  std::size_t begin = 0;
  std::size_t end = 0;
  for (std::size_t at = 0; at < text.size();) {
    const utf8::Character character = utf8::first(text.substr(at));
    at += character.size;
    if (!is_white_space(character.code)) {
      end = at;
    } else if (left && end == 0) {
      begin = at;
    }
  }
  return text.substr(begin, right ? std::max(begin, end) - begin : std::string_view::npos);
}

std::string lower_case(std::string_view text) {
  return rewritten(text, [](char32_t code, std::string& out) {
    utf8::append(out, utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
    if (code == U'\u0130') utf8::append(out, U'\u0307');  // The only letter that becomes two: I with a dot.
  });
}

std::string replace_space_runs(std::string_view text, std::string_view replacement) {
  std::string out;
  for (std::size_t run = text.find("  "); run != std::string_view::npos; run = text.find("  ")) {
    out.append(text.substr(0, run)).append(replacement);
    text.remove_prefix(std::min(text.find_first_not_of(' ', run), text.size()));
  }
  return out.append(text);
}

std::string BertNormalizer::operator()(std::string_view text) const {
  std::string normal = rewritten(text, [&](char32_t code, std::string& out) {
    if (cleans && is_dropped_by_bert(code)) return;
    const bool spaced = spaces_chinese && is_chinese(code);
    if (spaced) out += ' ';
    utf8::append(out, cleans && is_white_space(code) ? U' ' : code);
    if (spaced) out += ' ';
  });
  if (strips_accents) {
    normal = rewritten(NormalizedText(normal, {NormalForm{}}).text(), [](char32_t code, std::string& out) {
      if (category_of(code) != UTF8PROC_CATEGORY_MN) utf8::append(out, code);
    });
  }
  return lowers ? lower_case(normal) : normal;
}

// The trie's size in bytes comes first.
PrecompiledNormalizer::PrecompiledNormalizer(std::string_view base64) {
  const std::string bytes = from_base64(base64);
  std::uint32_t size = 0;
  if (bytes.size() >= sizeof size) std::memcpy(&size, bytes.data(), sizeof size);
  if (size == 0 || size % sizeof size != 0 || size > bytes.size() - sizeof size)
    throw tokenizer_errors::damaged("precompiled_charsmap is cut off");
  trie_.resize(size / sizeof size);
  std::memcpy(trie_.data(), &bytes[sizeof size], size);
  texts_ = bytes.substr(sizeof size + size);
}

// That of the shortest prefix that has one. The units are those of the darts-clone library.
std::optional<std::string_view> PrecompiledNormalizer::replacement(std::string_view text) const {
  constexpr std::uint32_t kIsLeaf = 1U << 31;
  constexpr std::uint32_t kHasLeaf = 1U << 8;
  const auto children = [](std::uint32_t unit) { return unit >> 10 << ((unit & 1U << 9) >> 6); };
  std::size_t node = children(trie_[0]);
  for (const char byte : text) {
    const auto label = static_cast<unsigned char>(byte);
    node ^= label;
    if (label == 0 || node >= trie_.size() || (trie_[node] & (kIsLeaf | 0xFF)) != label) break;
    const std::uint32_t unit = trie_[node];
    node ^= children(unit);
    if ((unit & kHasLeaf) == 0 || node >= trie_.size()) continue;
    return texts_.c_str() + std::min<std::size_t>(trie_[node] & ~kIsLeaf, texts_.size());
  }
  return std::nullopt;
}

// SentencePiece replaces the longest match. This follows Hugging Face, which replaces a short grapheme
// cluster as a whole, and else each of its characters.
std::string PrecompiledNormalizer::operator()(std::string_view text) const {
  constexpr std::size_t kShortCluster = 5;
  const NormalizedText repaired(text, {});
  std::string out;
  out.reserve(text.size());
  for (std::string_view rest = repaired.text(); !rest.empty();) {
    std::string_view cluster = rest.substr(0, grapheme_size(rest));
    rest.remove_prefix(cluster.size());
    if (const auto whole = cluster.size() <= kShortCluster ? replacement(cluster) : std::nullopt) {
      out += *whole;
      continue;
    }
    while (!cluster.empty()) {
      const std::string_view character = cluster.substr(0, utf8::first(cluster).size);
      out += replacement(character).value_or(character);
      cluster.remove_prefix(character.size());
    }
  }
  return out;
}

}  // namespace longreach::models
