#include "models/text/normalizer.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include <utf8proc.h>

#include "models/utf8.h"

namespace longreach::models {
namespace {

using Code = utf8proc_int32_t;

int combining_class(Code code) { return utf8proc_get_property(code)->combining_class; }

// Whether a decomposed character may move before, or compose with, the one that it follows.
bool joins_previous(Code code) {
  const utf8proc_category_t category = utf8proc_category(code);
  const bool hangul_vowel = code >= 0x1161 && code <= 0x1175;
  const bool hangul_final = code >= 0x11A8 && code <= 0x11C2;
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC || hangul_vowel || hangul_final;
}

// Normalises a cluster at a time: a character and those that join it. utf8proc_map would lose the offsets,
// and it sorts a run of marks in quadratic time.
class ClusterNormalizer {
 public:
  explicit ClusterNormalizer(NormalForm form)
      : options_(static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (form.compatibility ? UTF8PROC_COMPAT : 0) |
                                                (form.composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE))) {}

  // Appends the normal form of the first cluster of `source`, and returns that cluster's size.
  std::size_t append(std::string_view source, std::string& out) {
    const std::size_t size = decompose(source);
    order_marks();
    codes_.resize(utf8proc_normalize_utf32(codes_.data(), std::ssize(codes_), options_));
    for (const Code code : codes_) utf8::append(out, code);
    return size;
  }

 private:
  std::size_t decompose(std::string_view source) {
    codes_.clear();
    std::size_t size = 0;
    while (size < source.size()) {
      const utf8::Character character = utf8::first(source.substr(size));
      std::array<Code, 18>
          parts{};  // U+FDFA has the longest decomposition, and Unicode will allow no longer.
      const auto count = utf8proc_decompose_char(static_cast<Code>(character.code), parts.data(),
                                                 std::ssize(parts), options_, nullptr);
      if (size > 0 && !joins_previous(parts[0])) break;
      codes_.insert(codes_.end(), parts.begin(), parts.begin() + count);
      size += character.size;
    }
    return size;
  }

  void order_marks() {
    for (auto run = codes_.begin(); run != codes_.end();) {
      const auto end = std::find_if(run + 1, codes_.end(), [](Code c) { return combining_class(c) == 0; });
      if (end - run > 1) {
        std::stable_sort(run, end, [](Code a, Code b) { return combining_class(a) < combining_class(b); });
      }
      run = end;
    }
  }

  utf8proc_option_t options_;
  std::vector<Code> codes_;
};

std::size_t append_repaired(std::string_view source, std::string& out) {
  const utf8::Character character = utf8::first(source);
  out += character.status == utf8::Status::kValid ? source.substr(0, character.size) : utf8::kReplacement;
  return character.size;
}

// The size of the leading ASCII, less a last character that a mark might join.
std::size_t settled_prefix(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size() && (text[size] & 0x80) == 0) ++size;
  return size == 0 || size == text.size() ? size : size - 1;
}

}  // namespace

NormalizedText::NormalizedText(std::string_view source, const Normalization& normalization)
    : source_(source) {
  const std::optional<NormalForm>& form = normalization.form;
  ClusterNormalizer clusters(form.value_or(NormalForm{}));
  if (normalization.leading_space && !source.empty()) replace(0, 0, " ");
  std::string normal;
  for (std::size_t at = 0; (at += settled_prefix(source.substr(at))) < source.size();) {
    const std::string_view rest = source.substr(at);
    std::size_t size = utf8::kSpaceMark.size();
    normal.clear();
    if (normalization.marks_to_spaces && rest.starts_with(utf8::kSpaceMark)) {
      normal += ' ';
    } else {
      size = form ? clusters.append(rest, normal) : append_repaired(rest, normal);
    }
    if (normal != rest.substr(0, size)) replace(at, at + size, normal);
    at += size;
  }
  if (!edits_.empty()) copy_up_to(source.size());
}

void NormalizedText::replace(std::size_t source_begin, std::size_t source_end, std::string_view replacement) {
  if (edits_.empty()) text_.reserve(source_.size() + 1);
  copy_up_to(source_begin);
  const std::size_t begin = text_.size();
  text_ += replacement;
  if (std::max(text_.size(), source_end) > UINT32_MAX)
    throw std::length_error("The text is over 4 GiB. Break it up.");
  edits_.push_back({static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(text_.size()),
                    static_cast<std::uint32_t>(source_begin), static_cast<std::uint32_t>(source_end)});
}

// What has not changed since the last edit.
void NormalizedText::copy_up_to(std::size_t source_end) {
  const std::size_t done = edits_.empty() ? 0 : edits_.back().source_end;
  text_ += source_.substr(done, source_end - done);
}

std::size_t NormalizedText::source_offset(std::size_t offset) const {
  const auto next = std::ranges::upper_bound(edits_, offset, {}, &Edit::begin);
  if (next == edits_.begin()) return offset;
  const Edit& edit = *std::prev(next);
  return offset < edit.end ? edit.source_begin : edit.source_end + (offset - edit.end);
}

}  // namespace longreach::models
