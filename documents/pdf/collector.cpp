#include "documents/pdf/collector.h"

#include <GfxFont.h>
#include <GfxState.h>
#include <PDFDocEncoding.h>
#include <utf8proc.h>

#include <cmath>
#include <numbers>
#include <utility>

#include "documents/notation.h"
#include "documents/pdf/lines.h"
#include "documents/unicode.h"

namespace longreach::documents::pdf {
namespace {

// With the copies that the layout makes.
constexpr std::int64_t kBytesForWord = 5 * sizeof(Word);
constexpr std::int64_t kBytesForRule = 8 * sizeof(Rule);
constexpr double kThickestRule = 3.5;

bool is_coordinate(double value) { return std::abs(value) < 1e7; }

bool is_gap(char32_t code) {
  return code == '\t' || code == '\n' || code == '\r' || utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}

// A search for "file" must find "ﬁle". Word's bullets and boxes are private codes of Symbol and Wingdings.
void append_plain(std::string& text, char32_t code) {
  constexpr std::u32string_view kFrom = U"\u00AD\u2010\u2011\uF0B7\uF0A7\uF0D8\uF0FC\uF0A8\uF06F\uF0FE\uF0FD";
  constexpr std::u32string_view kTo = U"---•▪➢✓☐☐☑☒";
  if (const auto at = kFrom.find(code); at != std::u32string_view::npos) code = kTo[at];
  if (code < ' ' || (code >= 0x7F && code < 0xA0) || code == 0xFEFF || code == 0x200B) return;
  const bool variant = (code >= 0xFB00 && code <= 0xFDFF) || (code >= 0xFE70 && code <= 0xFEFC) ||
                       (code >= 0x2F00 && code <= 0x2FDF);
  std::array<utf8proc_int32_t, 18> parts{static_cast<utf8proc_int32_t>(std::min<char32_t>(code, 0x110000))};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT);
  const auto count =
      variant ? utf8proc_decompose_char(parts[0], parts.data(), parts.size(), options, nullptr) : 1;
  for (int i = 0; i < std::min<int>(count, parts.size()); ++i) text += encode_utf8(parts[i]);
}

// TeX draws an accent and its letter one over the other. It gives 0 for any other pair.
std::int32_t accented(std::int32_t accent, std::int32_t letter) {
  constexpr std::u32string_view kSpacing = U"`´ˆ˜¯˘˙¨˚˝ˇ¸";
  constexpr std::u32string_view kCombining =
      U"\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030A\u030B\u030C\u0327";
  const auto at = kSpacing.find(accent);
  if (at == std::u32string_view::npos) return 0;
  std::array<utf8proc_int32_t, 2> codes{letter == U'ı' ? 'i' : letter,
                                        static_cast<utf8proc_int32_t>(kCombining[at])};
  return utf8proc_normalize_utf32(codes.data(), 2, UTF8PROC_COMPOSE) == 1 ? codes[0] : 0;
}

// The words in a scanner's layer of text are often narrower than in its picture, so that spaces look like
// gaps.
void widen_recognised(std::vector<Word>& words) {
  std::vector<float> spaces;
  for (std::size_t i = 1; i < words.size(); ++i) {
    const float gap = (words[i].left - words[i - 1].right) / words[i].size;
    if (words[i].recognised && gap > 0.1F && gap < 1.1F) spaces.push_back(gap);
  }
  const float excess = spaces.size() < 20 ? 0 : std::max(quantile(spaces, 0.5) - 0.3F, 0.F);
  for (Word& word : words) word.right += word.recognised && !word.sideways ? excess * word.size : 0;
}

// Characters without a name that stand beside no text are mostly the corners and arrows of a drawing.
void drop_lone_unknowns(std::vector<Word>& words) {
  const auto is_named = [](const Word& word) {
    return word.text.find_first_not_of("\uFFFD") != std::string::npos;
  };
  const auto adjoin = [](const Word& a, const Word& b) {
    return std::abs(a.baseline - b.baseline) < a.size / 4 && std::abs(b.left - a.right) < a.size;
  };
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!is_named(words[i]) && !(i > 0 && is_named(words[i - 1]) && adjoin(words[i - 1], words[i])) &&
        !(i + 1 < words.size() && is_named(words[i + 1]) && adjoin(words[i], words[i + 1])))
      words[i].text.clear();
  }
  std::erase_if(words, [](const Word& word) { return word.text.empty(); });
}

// A rule strikes words out if it runs through their middles, and starts and ends with them.
void mark_struck(Page& page) {
  std::int64_t steps_left = 50'000'000;
  std::vector<Word*> words;
  for (Word& word : page.words) {
    if (!word.sideways && !word.recognised) words.push_back(&word);
  }
  std::ranges::sort(words, {}, &Word::middle);
  for (const Rule& rule : page.horizontal) {
    constexpr float kFarthest = 3;
    Word* first = nullptr;
    Word* last = nullptr;
    for (auto at = std::ranges::lower_bound(words, rule.at - kFarthest, {}, &Word::middle);
         at != words.end() && (*at)->middle() < rule.at + kFarthest && --steps_left > 0; ++at) {
      Word* word = *at;
      const float slack = word->size / 3;
      if (std::abs(word->middle() - rule.at) > word->size / 8 || word->left < rule.from - slack ||
          word->right > rule.to + slack)
        continue;
      if (first == nullptr || word->left < first->left) first = word;
      if (last == nullptr || word->right > last->right) last = word;
    }
    if (first == nullptr || first->left > rule.from + first->size / 2 ||
        last->right < rule.to - last->size / 2 || first->text.starts_with(kStrike) ||
        last->text.ends_with(kStrike))
      continue;
    first->text.insert(0, kStrike);
    last->text += kStrike;
  }
}

bool has_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return name.find(part) != std::string_view::npos; });
}

}  // namespace

std::u32string decode_string(const GooString* string) {
  std::string_view bytes = string != nullptr ? std::string_view(string->toStr()) : "";
  std::u32string codes;
  if (bytes.starts_with("\xFE\xFF")) {
    for (std::size_t i = 2; i + 1 < bytes.size(); i += 2) {
      const char32_t unit = (bytes[i] & 0xFF) << 8 | (bytes[i + 1] & 0xFF);
      if (unit >> 10 == 0x37 && !codes.empty() && codes.back() >> 10 == 0x36) {
        codes.back() = 0x10000 + ((codes.back() & 0x3FF) << 10) + (unit & 0x3FF);
      } else {
        codes += unit;
      }
    }
  } else if (bytes.starts_with("\xEF\xBB\xBF")) {
    while (!bytes.empty()) codes += static_cast<char32_t>(take_character(bytes).code);
  } else {
    for (const unsigned char byte : bytes)
      codes += is_gap(byte) && byte < 0x80 ? U' ' : static_cast<char32_t>(pdfDocEncoding[byte]);
  }
  return codes;
}

void Collector::startPage(int number, GfxState* state, XRef*) {
  page_.number = number;
  if (state == nullptr) return;
  page_.width = std::clamp(state->getPageWidth(), 1.0, 1e7);
  page_.height = std::clamp(state->getPageHeight(), 1.0, 1e7);
}

std::pair<float, float> Collector::turned(double x, double y, int turns) const {
  if (turns == 1) return {y, page_.width - x};
  if (turns == 2) return {page_.width - x, page_.height - y};
  if (turns == 3) return {page_.height - y, x};
  return {x, y};
}

void Collector::choose_font(const GfxState& state) {
  font_ = state.getFont().get();
  const std::string name = lower_ascii(font_->getName().value_or(""));
  style_.bold = font_->isBold() || has_any(name, {"bold", "black", "heavy", "-medi", "cmbx", "sfbx"});
  style_.monospace = has_any(name, {"mono", "courier", "consol", "cmtt", "sftt", "nimbusmon", "menlo"}) &&
                     !has_any(name, {"monotype"});
  font_scale_ = 1;
  if (font_->getType() != fontType3) return;
  // Such a font has units of its own. Most letters are about half an em wide.
  std::vector<float> widths;
  for (int code = 0; code < 256; ++code) {
    const double width = static_cast<const Gfx8BitFont*>(font_)->getWidth(code);
    if (width > 0 && is_coordinate(width)) widths.push_back(width);
  }
  if (const float usual = quantile(widths, 0.5); usual > 0 && (usual < 0.25F || usual > 1.1F))
    font_scale_ = 2 * usual;
}

void Collector::drawChar(GfxState* state, double x, double y, double dx, double dy, double, double, CharCode,
                         int bytes, const Unicode* codes, int count) {
  if (!state->getFont() || full()) return;
  if (font_ != state->getFont().get()) choose_font(*state);
  const bool downward = font_->getWMode() != 0;
  const bool blank = count == 1 && codes != nullptr && is_gap(codes[0]);
  const double spacing = state->getCharSpace() * state->getHorizScaling();
  double along_x = 0, along_y = 0, spacing_x = 0, spacing_y = 0;
  const double sign = state->getFontSize() < 0 ? -1 : 1;
  state->textTransformDelta(downward ? 0 : sign, downward ? -sign : 0, &spacing_x, &spacing_y);
  state->transformDelta(spacing_x, spacing_y, &along_x, &along_y);
  const double size = std::abs(state->getTransformedFontSize()) * font_scale_;
  // Letters that are set a little apart are still one word. A wider spacing is a way to skip to the next
  // cell.
  if (!downward && bytes > 0 && std::abs(spacing) * std::hypot(along_x, along_y) > 0.35 * size) {
    dx -= spacing * spacing_x;
    dy -= spacing * spacing_y;
  }
  double x1 = 0, y1 = 0, x2 = 0, y2 = 0;
  state->transform(x, y, &x1, &y1);
  state->transform(x + dx, y + dy, &x2, &y2);
  const double quarters = std::atan2(along_y, along_x) * 2 / std::numbers::pi;
  if (!std::ranges::all_of(std::array{x1, y1, x2, y2, size, quarters}, is_coordinate) || size < 1e-3) return;

  Run glyph{style_, std::abs(quarters - std::round(quarters)) > 0.12 ? kSlanted
                                                                     : (int(std::lround(quarters)) + 4) % 4};
  Word& word = glyph.word;
  std::tie(word.left, word.baseline) = turned(x1, y1, glyph.turns);
  word.right = turned(x2, y2, glyph.turns).first;
  if (word.right < word.left && glyph.turns != kSlanted) std::swap(word.left, word.right);
  word.size = size;
  word.bold |= state->getRender() == 2;
  word.recognised = state->getRender() == 3;
  word.monospace &= !word.recognised;
  counts_.glyphs += !blank;
  counts_.invisible += state->getRender() == 3;
  if (actual_text_) {
    if (!actual_run_) actual_run_ = glyph;
    actual_run_->word.right = std::max(actual_run_->word.right, word.right);
  } else if (codes == nullptr || count <= 0 || codes[0] == 0xFFFD || (codes[0] < ' ' && !blank)) {
    // It may be a sign or a digit, so it keeps its place.
    ++counts_.unknown;
    add_glyph(std::move(glyph), U"\uFFFD");
  } else {
    add_glyph(std::move(glyph), std::u32string(codes, codes + count));
  }
}

void Collector::beginActualText(GfxState*, const GooString* text) {
  actual_text_ = decode_string(text);
  actual_run_.reset();
}

void Collector::endActualText(GfxState*) {
  if (actual_text_ && actual_run_) add_glyph(*actual_run_, *actual_text_);
  actual_text_.reset();
}

void Collector::add_glyph(Run glyph, std::u32string_view codes) {
  Word& word = glyph.word;
  if (std::ranges::all_of(codes, is_gap)) {
    space_ |= !codes.empty();
    return;
  }
  for (const char32_t code : codes) append_plain(word.text, is_gap(code) ? ' ' : code);
  if (word.text.empty() || full()) return;
  room_ -= 4 * std::ssize(word.text);
  const Run last = std::exchange(last_glyph_, glyph);
  const bool space = std::exchange(space_, false);
  const bool follows = !runs_.empty() && last.turns == glyph.turns;
  const float gap = (word.left - last.word.right) / word.size;
  const float drop = std::abs(word.baseline - last.word.baseline) / word.size;
  if (follows && glyph.turns == kSlanted && std::hypot(gap, drop) < 2) {
    runs_.back().word.text.append(space ? " " : "").append(word.text);
    return;
  }
  if (follows && drop < 0.4F && gap > -1.2F && gap < 0.12F) {
    Word& run = runs_.back().word;
    const bool overlaps = word.left + word.right < 2 * last.word.right;
    if (word.text == last.word.text && overlaps && word.left - last.word.left < 0.1F * word.size) return;
    const std::int32_t before = first_code(last.word.text);
    const std::int32_t code = first_code(word.text);
    const std::int32_t both = gap < -0.15F ? std::max(accented(before, code), accented(code, before)) : 0;
    if (both != 0 && run.text.ends_with(last.word.text)) {
      run.text.resize(run.text.size() - last.word.text.size());
      run.text += encode_utf8(both);
      run.right = last_glyph_.word.right = std::max(run.right, word.right);
      return;
    }
    const bool mark = utf8proc_category(code) == UTF8PROC_CATEGORY_MN;
    const bool reversed = is_right_to_left(code);
    if (mark || (!space && gap > -0.3F && drop < 0.1F && std::abs(word.size - run.size) < 0.1F * run.size &&
                 word.monospace == run.monospace && reversed == is_right_to_left(before) &&
                 (!reversed || run.text.size() < 256))) {
      run.text.insert(reversed ? 0 : run.text.size(), word.text);
      run.right = std::max(run.right, word.right);
      if (mark) last_glyph_ = last;
      return;
    }
  }
  word.attached = follows && !space && std::abs(gap) < 0.05F && drop < 0.1F;
  word.spaced = space && gap > 0.02F;
  word.order = static_cast<std::int32_t>(runs_.size());
  runs_.push_back(std::move(glyph));
  room_ -= kBytesForWord;
}

void Collector::add_field(const std::u32string& value, double x1, double y1, double x2, double y2) {
  if (!std::ranges::all_of(std::array{x1, y1, x2, y2}, is_coordinate)) return;
  int left = 0, top = 0, right = 0, bottom = 0;
  cvtUserToDev(x1, y1, &left, &top);
  cvtUserToDev(x2, y2, &right, &bottom);
  if (left > right) std::swap(left, right);
  if (top > bottom) std::swap(top, bottom);
  Word word{.left = left + 1.F, .size = 10, .order = -1, .spaced = true};
  for (const char32_t code : value) append_plain(word.text, is_gap(code) ? ' ' : code);
  word.text = std::string(trim(word.text));
  word.right = std::clamp<float>(right - 1, word.left, word.left + 5.F * value.size());
  word.baseline = top + std::min(bottom - top, 24) / 2.F + 3;
  room_ -= kBytesForWord + 4 * std::ssize(word.text);
  if (!word.text.empty() && !full()) runs_.push_back({std::move(word)});
}

void Collector::add_rule(double x1, double y1, double x2, double y2) {
  const auto [left, right] = std::minmax(x1, x2);
  const auto [top, bottom] = std::minmax(y1, y2);
  if (std::min(right - left, bottom - top) > kThickestRule || std::max(right - left, bottom - top) < 2)
    return;
  // TeX draws an underscore as a rule.
  if (const Word& last = last_glyph_.word;
      last_glyph_.turns == 0 && bottom - top < 1 && right - left < 0.7 * last.size &&
      std::abs(left - last.right) < 0.2 * last.size && std::abs(top - last.baseline) < 0.1 * last.size) {
    Run underscore = last_glyph_;
    underscore.word.text.clear();
    underscore.word.left = std::exchange(underscore.word.right, right);
    add_glyph(std::move(underscore), U"_");
    return;
  }
  room_ -= kBytesForRule;
  if (right - left > bottom - top) {
    page_.horizontal.push_back({float(top + bottom) / 2, float(left), float(right)});
  } else {
    page_.vertical.push_back({float(left + right) / 2, float(top), float(bottom)});
  }
}

void Collector::add_path(const GfxState& state, bool filled) {
  const GfxPath& path = *state.getPath();
  for (int i = 0; i < path.getNumSubpaths() && !full(); ++i) {
    const GfxSubpath& part = *const_cast<GfxPath&>(path).getSubpath(i);
    double left = 1e7, top = 1e7, right = -1e7, bottom = -1e7, last_x = 0, last_y = 0;
    bool curved = false;
    for (int k = 0; k < part.getNumPoints(); ++k) {
      double x = 0, y = 0;
      state.transform(part.getX(k), part.getY(k), &x, &y);
      if (!is_coordinate(x) || !is_coordinate(y)) return;
      curved |= part.getCurve(k);
      if (!filled && k > 0 && !part.getCurve(k) && !part.getCurve(k - 1) &&
          std::min(std::abs(x - last_x), std::abs(y - last_y)) < 1)
        add_rule(last_x, last_y, x, y);
      left = std::min(left, last_x = x);
      right = std::max(right, x);
      top = std::min(top, last_y = y);
      bottom = std::max(bottom, y);
    }
    counts_.curved_shapes += filled && curved;
    if (filled && !curved && left <= right) add_rule(left, top, right, bottom);
  }
}

void Collector::add_image(const GfxState& state, int width, int height) {
  counts_.image_pixels += static_cast<double>(width) * height;
  const auto& m = state.getCTM();
  counts_.image_share += std::abs(m[0] * m[3] - m[1] * m[2]) / page_.width / page_.height;
}

void Collector::drawImageMask(GfxState* state, Object* ref, Stream* data, int width, int height, bool invert,
                              bool interpolate, bool is_inline) {
  add_image(*state, width, height);
  OutputDev::drawImageMask(state, ref, data, width, height, invert, interpolate, is_inline);
}

void Collector::drawImage(GfxState* state, Object* ref, Stream* data, int width, int height,
                          GfxImageColorMap* colours, bool interpolate, const int* mask, bool is_inline) {
  add_image(*state, width, height);
  OutputDev::drawImage(state, ref, data, width, height, colours, interpolate, mask, is_inline);
}

// A pattern of a few tiles is drawn, since some programs place a picture or text in that way.
bool Collector::tilingPatternFill(GfxState*, Gfx*, Catalog*, GfxTilingPattern*, const double*, int x0, int y0,
                                  int x1, int y1, double, double) {
  return (static_cast<double>(x1) - x0) * (static_cast<double>(y1) - y0) > 16;
}

Page Collector::finish() {
  std::array<std::size_t, kSlanted + 1> bytes{};
  for (const Run& run : runs_) bytes[run.turns] += run.word.text.size();
  const int turns = static_cast<int>(std::max_element(bytes.begin(), bytes.end() - 1) - bytes.begin());

  const Run* before = nullptr;
  for (const Run& run : runs_) {
    const Word& word = run.word;
    if (run.turns == turns) {
      page_.words.push_back(word);
    } else if (before != nullptr && before->turns == run.turns && run.turns != kSlanted &&
               std::abs(word.baseline - before->word.baseline) < word.size / 2 &&
               std::abs(word.left - before->word.right) < word.size) {
      page_.words.back().text += ' ' + word.text;
    } else {
      const float along = (word.left + word.right) / 2;
      float x = along, y = word.middle();
      if (run.turns == 1) x = page_.width - word.middle(), y = along;
      if (run.turns == 2) x = page_.width - along, y = page_.height - word.middle();
      if (run.turns == 3) x = word.middle(), y = page_.height - along;
      Word& point = page_.words.emplace_back(word);
      std::tie(point.left, point.baseline) = turned(x, y, turns);
      point.right = point.left;
      point.sideways = point.spaced = true;
    }
    before = &run;
  }

  drop_lone_unknowns(page_.words);
  widen_recognised(page_.words);

  for (std::vector<Rule>* rules : {&page_.horizontal, &page_.vertical}) {
    const bool flat = rules == &page_.horizontal;
    for (Rule& rule : *rules) {
      const auto [x1, y1] = flat ? turned(rule.from, rule.at, turns) : turned(rule.at, rule.from, turns);
      const auto [x2, y2] = flat ? turned(rule.to, rule.at, turns) : turned(rule.at, rule.to, turns);
      rule = flat == (turns % 2 == 0) ? Rule{y1, std::min(x1, x2), std::max(x1, x2)}
                                      : Rule{x1, std::min(y1, y2), std::max(y1, y2)};
    }
  }
  if (turns % 2 == 1) {
    std::swap(page_.horizontal, page_.vertical);
    std::swap(page_.width, page_.height);
  }
  mark_struck(page_);
  return std::move(page_);
}

}  // namespace longreach::documents::pdf
