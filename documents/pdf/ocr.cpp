#include "documents/pdf/ocr.h"

#include <fmt/core.h>

#include <cmath>
#include <cstdlib>

#include "documents/pdf/lines.h"
#include "documents/pdf/scan.h"
#include "documents/pdf/tesseract.h"
#include "documents/unicode.h"

namespace longreach::documents::pdf {
namespace {

// A page with more doubt may be in another script, or lie on its side.
constexpr float kUsualDoubt = 0.12F;

struct Language {
  std::string_view name;
  std::string_view tags;
  std::string_view script;
  std::string_view common_words;
};

// The first of each script is its default.
constexpr Language kLanguages[] = {
    {"eng", " en ", "Latin", " the and of to is that with for are this was from be by it "},
    {"deu", " de ", "Latin", " der die das und ist nicht mit von den dem ein eine wird im auf sich zu "},
    {"fra", " fr ", "Latin", " le les des est et une du dans pour qui sur pas au sont avec "},
    {"spa", " es ", "Latin", " el los las del y una por con para es que se como su "},
    {"ita", " it ", "Latin", " il di che della per sono gli nel non una con del alla dei "},
    {"por", " pt ", "Latin", " os do da dos das uma em com para que ao pelo pela "},
    {"nld", " nl ", "Latin", " het een van niet voor zijn op dat wordt met te aan "},
    {"pol", " pl ", "Latin", " nie jest na oraz przez dla w z od jak "},
    {"swe", " sv ", "Latin", " och att som av till inte med det ett har "},
    {"tur", " tr ", "Latin", " ve bir bu ile olarak olan daha gibi "},
    {"ces", " cs ", "Latin"},
    {"dan", " da ", "Latin"},
    {"fin", " fi ", "Latin"},
    {"hun", " hu ", "Latin"},
    {"nor", " no nb nn ", "Latin"},
    {"ron", " ro ", "Latin"},
    {"vie", " vi ", "Latin"},
    {"chi_sim", " zh ", "Han"},
    {"chi_tra", " zh-tw zh-hk zh-hant ", "Han"},
    {"jpn", " ja ", "Japanese"},
    {"kor", " ko ", "Korean"},
    {"rus", " ru ", "Cyrillic"},
    {"ukr", " uk ", "Cyrillic"},
    {"bul", " bg ", "Cyrillic"},
    {"ell", " el ", "Greek"},
    {"ara", " ar ", "Arabic"},
    {"fas", " fa ", "Arabic"},
    {"heb", " he ", "Hebrew"},
    {"hin", " hi ", "Devanagari"},
    {"tha", " th ", "Thai"},
    {"ben", " bn ", "Bengali"},
    {"tam", " ta ", "Tamil"}};

const Language* language_of_tag(std::string_view claimed) {
  for (std::string tag = lower_ascii(claimed); !tag.empty();
       tag.resize(tag.find('-') == tag.npos ? 0 : tag.rfind('-'))) {
    for (const Language& language : kLanguages) {
      if (is_among(tag, language.tags)) return &language;
    }
  }
  return nullptr;
}

const Language* language_of_script(std::string_view script, const Language* tagged) {
  if (script == "Hangul") script = "Korean";
  if (script == "Hiragana" || script == "Katakana") script = "Japanese";
  if (tagged != nullptr && (tagged->script == script || (script == "Han" && tagged->name == "jpn")))
    return tagged;
  const auto* found = std::ranges::find(kLanguages, script, &Language::script);
  return found != std::end(kLanguages) ? found : nullptr;
}

// If its commonest words clearly show one.
const Language* language_of_words(Words words) {
  std::vector<std::pair<std::ptrdiff_t, const Language*>> votes;
  for (const Language& language : kLanguages) {
    const auto is_common = [&](const Word& word) { return is_among(word.text, language.common_words); };
    votes.emplace_back(std::ranges::count_if(words, is_common), &language);
  }
  std::ranges::sort(votes, std::greater());
  const auto [count, language] = votes[0];
  return count >= 4 && 15 * count > std::ssize(words) && 2 * count > 3 * votes[1].first ? language : nullptr;
}

std::string value_after(const std::string& text, std::string_view label) {
  const std::size_t at = text.find(label);
  return at == std::string::npos ? ""
                                 : text.substr(at + label.size(), text.find('\n', at) - at - label.size());
}

}  // namespace

bool Recogniser::has(const std::string& language) const { return is_among(language, installed_); }

void Recogniser::require(const std::string& languages) const {
  for (const std::string& language : split(languages, '+')) {
    if (has(language)) continue;
    std::string package = printable_line(language);
    std::ranges::replace(package, '_', '-');
    throw MissingPackage(
        fmt::format("is a scanned PDF that needs Tesseract's data for '{}'. Install the package "
                    "tesseract-ocr-{}, or name another language with --ocr-language.",
                    printable_line(language), package));
  }
}

// Codes and names are in Latin letters in any text.
std::string Recogniser::with_english(const std::string& language) const {
  const auto* known = std::ranges::find(kLanguages, language, &Language::name);
  return known->script != "Latin" && has("eng") ? language + "+eng" : language;
}

void Recogniser::start() {
  if (installed_.empty()) {
    const std::optional<Output> list = run_tesseract(file_, {"--list-langs"});
    if (!list)
      throw MissingPackage("is a scanned PDF that needs Tesseract. Install the package tesseract-ocr.");
    installed_ = list->text.substr(std::min(list->text.find('\n'), list->text.size())) + ' ';
    std::ranges::replace(installed_, '\n', ' ');
  }
  if (language_.empty()) {
    const Language* tagged = language_of_tag(tag_);
    const bool usable = tagged != nullptr && has(std::string(tagged->name));
    language_ = file_.options.ocr_language.value_or(usable ? with_english(std::string(tagged->name)) : "eng");
  }
  require(language_);
}

// Asks Tesseract for the page's script and orientation, and keeps the better reading.
Reading Recogniser::try_script(Bitmap& image, Reading first) {
  if (!has("osd") && first.doubt > 0.4F && !file_.options.ocr_language) require("osd");
  const std::optional<Output> output = run_tesseract(
      file_, {"stdin", "stdout", "--psm", "0", "--dpi", "300", "-c", "min_characters_to_try=10"}, image);
  const std::string report = output ? output->text : "";
  const auto number = [&](std::string_view label) {
    return std::strtol(value_after(report, label).c_str(), nullptr, 10);
  };
  const int quarters = static_cast<int>(number("Rotate: ") / 90);
  const Language* shown = language_of_script(value_after(report, "Script: "), language_of_tag(tag_));

  std::vector<std::pair<std::string, int>> trials;
  if (quarters != 0) trials.emplace_back(language_, quarters);
  const bool detects = !file_.options.ocr_language;
  const bool missing = detects && shown != nullptr && !has(std::string(shown->name));
  if (detects && shown != nullptr && !missing)
    trials.emplace(trials.begin(), with_english(std::string(shown->name)), quarters);
  // Chinese with many Latin words, or in a few lines, is taken for other scripts.
  if (detects && has("chi_sim") && (first.sure > 0 || shown != nullptr))
    trials.emplace_back(with_english("chi_sim"), 0);

  std::vector<std::pair<std::string, int>> tried{{language_, 0}};
  int turned = 0;
  for (const auto& trial : trials) {
    if (first.doubt <= kUsualDoubt || std::ranges::count(tried, trial) > 0) continue;
    tried.push_back(trial);
    Reading other = recognise_page(file_, turn(image, trial.second), trial.first);
    if (other.sure <= 1.1F * first.sure || other.doubt > 0.75F * first.doubt) continue;
    first = std::move(other);
    std::tie(language_, turned) = trial;
  }
  if (missing && first.doubt > 2 * kUsualDoubt &&
      (first.doubt > 0.4F || number("Script confidence: ") >= 1) && shown->script != "Latin")
    require(std::string(shown->name));
  image = turn(std::move(image), turned);
  return first;
}

Reading Recogniser::read(Bitmap image) {
  start();
  Reading reading = recognise_page(file_, image, language_);
  if (reading.doubt > kUsualDoubt) reading = try_script(image, std::move(reading));
  const Language* spoken = file_.options.ocr_language ? nullptr : language_of_words(reading.page.words);
  if (spoken == nullptr || is_among(spoken->name, ' ' + language_ + ' ') ||
      (spoken->name == "eng" && language_.ends_with("+eng")))
    return reading;
  require(std::string(spoken->name));
  language_ = spoken->name;
  return recognise_page(file_, std::move(image), language_);
}

}  // namespace longreach::documents::pdf
