#include "models/hub/gguf_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

namespace longreach::models {
namespace {

constexpr std::string_view kGgufSuffix = ".gguf";
constexpr std::string_view kTagSeparators = "-./";

std::string ascii_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

struct GgufName {
  std::string_view stem;  // Without the numbers of the part and the suffix.
  int parts = 0;          // 0 if the name has no such numbers.
};

GgufName parse_gguf_name(std::string_view file) {
  if (!is_gguf_name(file)) return {file};
  const std::string_view stem = file.substr(0, file.size() - kGgufSuffix.size());
  constexpr std::string_view kForm = "-#####-of-#####";
  if (stem.size() <= kForm.size()) return {stem};
  const std::string numbers(stem.substr(stem.size() - kForm.size()));
  const auto fits = [](char c, char form) { return form == '#' ? c >= '0' && c <= '9' : c == form; };
  if (!std::ranges::equal(numbers, kForm, fits)) return {stem};
  const int part = std::stoi(numbers.substr(1));
  const int parts = std::stoi(numbers.substr(kForm.rfind('-') + 1));
  if (part < 1 || part > parts) return {stem};
  return {stem.substr(0, stem.size() - kForm.size()), parts};
}

std::string name_of_part(std::string_view file, int part) {
  const auto [stem, parts] = parse_gguf_name(file);
  if (parts == 0) return std::string(file);
  return fmt::format("{}-{:05}-of-{:05}{}", stem, part, parts, file.substr(file.size() - kGgufSuffix.size()));
}

// Whole words only, so that F16 is not found in BF16, nor Q4_K in Q4_K_M.
bool has_tag(std::string_view name, std::string_view tag, std::string_view separators) {
  const std::string text = "/" + ascii_lower_case(name) + "/";
  const std::string word = ascii_lower_case(tag);
  for (std::size_t at = text.find(word, 1); at != std::string::npos; at = text.find(word, at + 1)) {
    if (separators.find(text[at - 1]) != std::string_view::npos &&
        kTagSeparators.find(text[at + word.size()]) != std::string_view::npos) {
      return true;
    }
  }
  return false;
}

bool names_language_model(std::string_view file) {
  const std::string name = ascii_lower_case(file.substr(file.rfind('/') + 1));
  // macOS leaves a "._" file beside each file on a foreign disk.
  if (!is_gguf_name(name) || name.starts_with('.') || name.find("mmproj") != std::string::npos) return false;
  // A model's own name may say that it has a draft head, or that it was quantised with an importance matrix.
  constexpr std::array kCompanions = {"mtp-", "dflash-", "eagle3-", "dspark-", "imatrix"};
  return !name.ends_with(".imatrix.gguf") &&
         std::ranges::none_of(kCompanions, [&](const char* start) { return name.starts_with(start); });
}

}  // namespace

bool is_gguf_name(std::string_view file) { return ascii_lower_case(file).ends_with(kGgufSuffix); }

bool mentions_gguf(std::string_view name) { return ascii_lower_case(name).find("gguf") != std::string::npos; }

std::vector<std::string> gguf_part_names(const std::string& file) {
  std::vector<std::string> names(std::max(parse_gguf_name(file).parts, 1));
  for (int i = 0; i < std::ssize(names); ++i) names[i] = name_of_part(file, i + 1);
  return names;
}

std::vector<std::string> gguf_models(std::span<const std::string> files) {
  std::set<std::string> models;
  for (const std::string& file : files) {
    if (names_language_model(file)) models.insert(name_of_part(file, 1));
  }
  return {models.begin(), models.end()};
}

std::optional<std::string> choose_gguf(std::span<const std::string> models, std::string_view tag) {
  if (tag.empty()) {
    for (const char* usual : {"Q4_K_M", "Q8_0"}) {
      if (auto model = choose_gguf(models, usual)) return model;
    }
    return models.empty() ? std::nullopt : std::optional(models.front());
  }
  if (const auto whole = std::ranges::find(models, tag); whole != models.end()) return *whole;
  // Some names join the tag with an underscore: model_q8_0.gguf.
  for (const std::string_view before : {kTagSeparators, std::string_view("_")}) {
    const std::string* best = nullptr;
    for (const std::string& model : models) {
      // The shortest name has the least besides the tag: Q4_K_M means that, and not UD-Q4_K_M.
      if (has_tag(model, tag, before) &&
          (best == nullptr || parse_gguf_name(model).stem.size() < parse_gguf_name(*best).stem.size())) {
        best = &model;
      }
    }
    if (best != nullptr) return *best;
  }
  return std::nullopt;
}

std::vector<std::string> gguf_tags(std::span<const std::string> models) {
  std::vector<std::string> tags;
  for (const std::string& model : models) {
    const std::string_view stem = parse_gguf_name(model).stem;
    std::string_view tag = model;
    for (std::size_t at = stem.size(); at-- > 0;) {
      const bool starts_word = at == 0 || kTagSeparators.find(stem[at - 1]) != std::string_view::npos;
      if (!starts_word || choose_gguf(models, stem.substr(at)) != model) continue;
      tag = stem.substr(at);
      break;
    }
    tags.emplace_back(tag);
  }
  return tags;
}

}  // namespace longreach::models
