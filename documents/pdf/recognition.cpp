#include "documents/pdf/recognition.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "documents/pdf/lines.h"
#include "documents/pdf/scan.h"
#include "documents/pdf/tesseract.h"
#include "documents/unicode.h"

namespace longreach::documents::pdf {
namespace {

// Of Tesseract's confidence in a word, from 0 to 100.
constexpr float kSure = 60;

struct Recognised {
  Word word;
  float confidence = 0;
};

// A box holds only the ink, so a word's size and baseline depend on how far its letters reach.
Word word_in_box(std::string text, float left, float top, float width, float height) {
  bool tall = false;
  for (std::string_view rest = text; !rest.empty();) {
    const std::int32_t code = take_character(rest).code;
    tall |= code > 0x7F ||
            std::string_view("acegmnopqrsuvwxyz.,:;-+=").find(char(code)) == std::string_view::npos;
  }
  const bool square = is_unspaced(first_code(text));
  const float below = square                                         ? 0.1F
                      : text.find_first_of("gjpqy()[]") != text.npos ? 0.21F
                      : text.find_first_of(",;") != text.npos        ? 0.13F
                                                                     : 0;
  const float size = height / ((square ? 0.82F : tall ? 0.72F : 0.52F) + below);
  return {.text = std::move(text),
          .left = left,
          .right = left + width,
          .baseline = top + height - below * size,
          .size = size,
          .recognised = true};
}

// The width of a character, in a line of nothing but Chinese or Japanese, and otherwise 0.
float square_pitch(std::span<const Recognised> line) {
  float characters = 0;
  for (const auto& [word, confidence] : line) {
    for (std::string_view rest = word.text; !rest.empty(); ++characters) {
      if (!is_unspaced(take_character(rest).code)) return 0;
    }
  }
  return characters > 1 ? (line.back().word.right - line.front().word.left) / characters : 0;
}

// The words of a line share a size and a baseline, and keep their order where their boxes overlap.
void level_line(std::span<Recognised> line) {
  std::vector<float> sizes;
  std::vector<float> baselines;
  for (const auto& [word, confidence] : line) {
    sizes.push_back(word.size);
    baselines.push_back(word.baseline);
  }
  float size = std::max(quantile(sizes, 0.5), 4.F);
  float baseline = quantile(baselines, 0.5);
  // Chinese characters are square, so boxes that are far taller reach into the lines beside them.
  if (const float pitch = square_pitch(line); pitch > 4 && size > 1.4F * pitch) {
    baseline -= 0.4F * (size - pitch);
    size = pitch;
  }
  for (std::size_t i = 0; i < line.size(); ++i) {
    Word& word = line[i].word;
    word.size = size;
    word.baseline = baseline;
    word.spaced = true;
    if (i == 0 || word.left + size < line[0].word.left || is_right_to_left(first_code(word.text))) continue;
    Word& before = line[i - 1].word;
    if (is_right_to_left(first_code(before.text))) continue;
    word.left = std::max(word.left, before.left + size / 4);
    word.right = std::max(word.right, word.left + size / 4);
    before.right = std::min(before.right, word.left);
    // The boxes of Chinese words are rough.
    const bool unspaced = is_unspaced(last_code(before.text)) || is_unspaced(first_code(word.text));
    if (unspaced && word.left - before.right < 1.5F * size) before.right = word.left;
  }
}

std::vector<Recognised> parse_tsv(std::string_view tsv, float scale) {
  enum Field : std::uint8_t { kLevel, kLeft = 6, kTop, kWidth, kHeight, kConfidence, kText };
  std::vector<Recognised> words;
  std::size_t start = 0;
  for (const std::string& row : split(tsv, '\n')) {
    const std::vector<std::string> fields = split(row, '\t');
    if (fields.size() <= kText || fields[kLevel] != "5") {
      level_line(std::span(words).subspan(std::exchange(start, words.size())));
    } else if (const std::string_view text = trim(fields[kText]); !text.empty() && is_utf8(text)) {
      const auto number = [&](Field field) {
        return static_cast<float>(std::strtol(fields[field].c_str(), nullptr, 10));
      };
      words.push_back({word_in_box(std::string(text), number(kLeft) / scale, number(kTop) / scale,
                                   number(kWidth) / scale, number(kHeight) / scale),
                       number(kConfidence)});
    }
  }
  return words;
}

using Found = std::vector<Recognised>;

Found find_words(const File& file, const Bitmap& image, const std::string& language,
                 const char* segmentation) {
  const std::string resolution =
      std::to_string(std::clamp<long>(std::lround(72 * image.pixels_per_point), 70, 300));
  const std::optional<Output> output =
      run_tesseract(file,
                    {"stdin", "stdout", "-l", language, "--psm", segmentation, "--dpi", resolution, "-c",
                     "tessedit_create_tsv=1"},
                    image);
  if (!output || !output->succeeded)
    file.refuse(fmt::format("has a scanned page on which Tesseract failed. Check its data for '{}'.",
                            printable_line(language)));
  return parse_tsv(output->text, image.pixels_per_point);
}

float mean_confidence(const Found& found) {
  float sum = 0;
  for (const Recognised& each : found) sum += each.confidence;
  return sum / std::max<float>(found.size(), 1);
}

float usual_size_of(const Found& found) {
  std::vector<float> sizes;
  for (const auto& [word, confidence] : found) {
    if (confidence >= kSure) sizes.push_back(word.size);
  }
  return sizes.empty() ? 10 : quantile(sizes, 0.5);
}

bool has_letters(std::string_view text) {
  while (!text.empty()) {
    const std::int32_t code = take_character(text).code;
    if (is_digit(code) || is_letter(code) || (code >= 0x590 && (code < 0x2000 || code > 0x303F))) return true;
  }
  return false;
}

bool has_unspaced(const Found& found) {
  return std::ranges::any_of(found,
                             [](const Recognised& each) { return is_unspaced(first_code(each.word.text)); });
}

// Reads some patches as the lines of one tall image. It gives the words of each, in their places on the page.
std::vector<Found> read_stacked(const File& file, const Bitmap& image, const std::string& language,
                                const Patches& patches, std::span<const int> chosen) {
  constexpr int kMargin = 24;
  const float scale = image.pixels_per_point;
  Bitmap stack{.height = kMargin, .pixels_per_point = scale};
  std::vector<int> tops;
  for (const int patch : chosen) {
    const auto [left, top, right, bottom] = patches.boxes()[patch];
    tops.push_back(stack.height);
    stack.height += bottom - top + kMargin;
    stack.width = std::max(stack.width, right - left + 2 * kMargin);
  }
  stack.pixels.assign(static_cast<std::size_t>(stack.width) * stack.height, paper_of(image));
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const auto [left, top, right, bottom] = patches.boxes()[chosen[i]];
    for (int y = top; y < bottom; ++y) {
      for (int x = left; x < right; ++x) {
        if (patches.at(x, y) == chosen[i]) stack.at(x - left + kMargin, y - top + tops[i]) = image.at(x, y);
      }
    }
  }
  std::vector<Found> found(chosen.size());
  for (Recognised& each : find_words(file, stack, language, "6")) {
    Word& word = each.word;
    const std::size_t i =
        std::upper_bound(tops.begin() + 1, tops.end(), word.middle() * scale + kMargin / 2.F) - tops.begin() -
        1;
    const Patches::Box& box = patches.boxes()[chosen[i]];
    word.left += (box.left - kMargin) / scale;
    word.right += (box.left - kMargin) / scale;
    word.baseline += (box.top - tops[i]) / scale;
    found[i].push_back(std::move(each));
  }
  return found;
}

// Those as tall as a letter, if there are any.
std::vector<int> patches_under(const Word& word, const Patches& patches, float scale) {
  std::vector<int> large;
  std::vector<int> small;
  for (const float share : {0.5F, 0.3F, 0.7F, 0.1F, 0.9F}) {
    for (const float rise : {0.3F, 0.F, 0.6F}) {
      const int patch = patches.at(std::lerp(word.left, word.right, share) * scale,
                                   (word.baseline - rise * word.size) * scale);
      if (patch < 0) continue;
      const Patches::Box& box = patches.boxes()[patch];
      std::vector<int>& kind = box.bottom - box.top > 0.6F * word.size * scale ? large : small;
      if (std::ranges::count(kind, patch) == 0) kind.push_back(patch);
    }
  }
  return large.empty() ? small : large;
}

// Tesseract's search for lines skips lone digits, and cuts through cells that are not level with their
// neighbours. So all but the prose is read again, patch by patch.
Found read_patches(const File& file, const Bitmap& image, const std::string& language, const Page& page,
                   Found first) {
  constexpr int kTallestStack = 8000;
  constexpr int kMostStacks = 12;
  const float scale = image.pixels_per_point;
  const float em = usual_size_of(first);
  // Chinese punctuation leaves gaps as wide as those between cells.
  std::vector<Rule> links;
  for (const auto& [word, confidence] : first) {
    if (confidence >= kSure && is_among(word.text, " ， 、 ； ： 。 "))
      links.push_back({word.middle(), word.left - em / 2, word.right + em / 2});
  }
  const Patches patches(image, page, em, links);
  std::vector<Found> found(patches.boxes().size() + 1);
  std::vector<bool> straddled(found.size());
  for (Recognised& each : first) {
    const std::vector<int> under = patches_under(each.word, patches, scale);
    for (const int patch : under) straddled[patch] = straddled[patch] || under.size() > 1;
    if (!under.empty() || (each.confidence >= kSure && has_letters(each.word.text)))
      found[under.empty() ? found.size() - 1 : under[0]].push_back(std::move(each));
  }
  std::vector<std::vector<int>> stacks(1);
  int height = 0;
  for (int patch = 0; patch < std::ssize(patches.boxes()); ++patch) {
    const auto [left, top, right, bottom] = patches.boxes()[patch];
    const float wide = (right - left) / scale / em;
    const float tall = (bottom - top) / scale / em;
    const bool prose = wide > 16 && mean_confidence(found[patch]) > 88 && !straddled[patch];
    const bool figure = wide > 8 && tall > 8 && found[patch].empty();
    if (prose || figure || tall < 0.75F) continue;
    if ((height += bottom - top + 24) > kTallestStack && !stacks.back().empty()) {
      stacks.emplace_back();
      height = bottom - top;
    }
    stacks.back().push_back(patch);
  }
  if (stacks[0].empty() || stacks.size() > kMostStacks) stacks.clear();
  // With English beside it, a short Chinese word is often taken for Latin letters.
  const std::string main_language = language.starts_with("chi") || language.starts_with("jpn")
                                        ? language.substr(0, language.find('+'))
                                        : language;
  for (const std::vector<int>& chosen : stacks) {
    std::vector<Found> again = read_stacked(file, image, main_language, patches, chosen);
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      Found& old = found[chosen[i]];
      const bool misread =
          has_unspaced(again[i]) && !has_unspaced(old) && !old.empty() && mean_confidence(old) < 90 &&
          std::ranges::none_of(old, [](const Recognised& each) {
            return each.word.text.size() > 1 && std::ranges::any_of(each.word.text, is_digit);
          });
      const float needed = straddled[chosen[i]] || misread ? 0 : old.empty() ? 45 : mean_confidence(old) - 8;
      if (!again[i].empty() && mean_confidence(again[i]) > needed) old = std::move(again[i]);
    }
  }
  Found all = std::move(found.back());
  for (std::size_t patch = 0; patch < patches.boxes().size(); ++patch) {
    const float left = (patches.boxes()[patch].left + patches.rim()) / scale;
    const float right = (patches.boxes()[patch].right - patches.rim()) / scale;
    for (Recognised& each : found[patch]) {
      for (float* x : {&each.word.left, &each.word.right}) *x = std::max(std::min(*x, right), left);
      all.push_back(std::move(each));
    }
  }
  return all;
}

void weigh(const Found& found, Reading& reading) {
  float unsure = reading.sure = 0;
  for (const auto& [word, confidence] : found)
    (confidence < kSure ? unsure : reading.sure) += word.right - word.left;
  reading.doubt = found.empty() ? 1 : unsure / std::max(unsure + reading.sure, 1.F);
}

}  // namespace

Reading recognise_page(const File& file, Bitmap image, const std::string& language) {
  Reading reading{
      {.width = image.width / image.pixels_per_point, .height = image.height / image.pixels_per_point}};
  deskew(image);
  file.options.poll();
  take_rules(image, reading.page);
  Found found = find_words(file, image, language, "3");
  weigh(found, reading);
  if (found.empty() || reading.doubt < 0.6F)
    found = read_patches(file, image, language, reading.page, std::move(found));
  weigh(found, reading);

  const float usual = usual_size_of(found);
  for (auto& [word, confidence] : found) {
    if (is_among(word.text, " ¢ « *« © ® ° ") && confidence < 90) word.text = "•";
    // What is found in a photograph, or in the stubs of rules, is noise.
    if (reading.doubt > 0.6F && confidence < kSure + 20) continue;
    if (!has_letters(word.text) && confidence < 80 && is_among(word.text, " | _ = ; , ‘ ” “ ' ~ — "))
      continue;
    if (word.size > 0.6F * usual && word.size < 1.22F * usual) word.size = usual;
    word.order = static_cast<std::int32_t>(reading.page.words.size());
    reading.page.words.push_back(std::move(word));
  }
  return reading;
}

}  // namespace longreach::documents::pdf
