#include "tools/sources.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr int kWidestSource = 160;
constexpr std::string_view kIndent = "    ";
constexpr std::string_view kEllipsis = "...";

using Weights = std::map<std::string, int>;

// Each has the space that came before it, if any. Wide characters, as of Chinese, are words by themselves.
std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  std::istringstream stream{std::string(text)};
  for (std::string run; stream >> run;) {
    words.emplace_back(" ");
    bool was_wide = false;
    for (std::string_view rest = run; !rest.empty();) {
      const std::string_view character = take_character(rest).bytes;
      const std::string shown = printable_line(character);
      const bool wide = shown == character && columns(shown) > 1;
      if ((std::exchange(was_wide, wide) || wide) && words.back() != " ") words.emplace_back();
      words.back() += shown;
    }
  }
  return words;
}

std::string key_of(std::string_view word) {
  std::string key;
  for (const unsigned char c : word) {
    if (c != ' ' && std::ispunct(c) == 0) key += static_cast<char>(std::tolower(c));
  }
  return key;
}

// Length stands in for rarity. What the answer adds to the question is what a reader wants to check.
Weights weigh_words(std::string_view question, std::string_view answer) {
  Weights weights;
  for (const auto& [text, factor] : {std::pair(question, 1), std::pair(answer, 2)}) {
    for (const std::string& word : split_words(text)) {
      const std::string key = key_of(word);
      const bool numeric = key.find_first_of("0123456789") != std::string::npos;
      const bool ideograph = key.size() == 3 && key >= "\u3040" && key < "\uFE30";
      if (numeric || ideograph || key.size() > 3)
        weights.emplace(key, factor * (numeric ? 10 : static_cast<int>(key.size())));
    }
  }
  return weights;
}

// The score of the words from `first` on that fit in `width` columns, each counted once.
int score(const std::vector<std::string>& words, std::size_t first, const Weights& weights, int width) {
  std::set<std::string> seen;
  int total = 0;
  for (std::size_t i = first; i < words.size(); ++i) {
    width -= columns(words[i]);
    if (width < 0) break;
    const auto found = weights.find(key_of(words[i]));
    if (found != weights.end() && seen.insert(found->first).second) total += found->second;
  }
  return total;
}

std::string excerpt(std::string_view passage, const Weights& weights, int width) {
  const std::vector<std::string> words = split_words(passage);
  std::vector<int> scores;
  int rest = -1;
  for (const std::string& word : words) rest += columns(word);
  // No later start is tried once the rest fits.
  for (std::size_t first = 0; first < words.size(); ++first) {
    scores.push_back(score(words, first, weights, width - 2 * columns(kEllipsis)));
    if (rest + (first > 0 ? columns(kEllipsis) : 0) <= width) break;
    rest -= columns(words[first]);
  }
  // The middle of a run of equal scores has context on both sides.
  const auto best = std::max_element(scores.begin(), scores.end());
  const auto worse = std::find_if(best, scores.end(), [&](int value) { return value < *best; });
  const std::size_t first = best == scores.begin() ? 0 : (best - scores.begin()) + (worse - best) / 2;

  std::string line;
  for (std::size_t i = first; i < words.size(); ++i) line += words[i];
  return fit(line.replace(0, line.starts_with(' ') ? 1 : 0, first > 0 ? kEllipsis : ""), width);
}

std::string strip_of(std::span<const float> heat, int width) {
  constexpr std::string_view kBars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::size_t cells = std::min<std::size_t>(heat.size(), std::max(width, 1));
  std::string strip;
  for (std::size_t cell = 0; cell < cells; ++cell) {
    const float most = *std::max_element(heat.begin() + cell * heat.size() / cells,
                                         heat.begin() + (cell + 1) * heat.size() / cells);
    strip += kBars[std::lround(std::clamp(most, 0.0F, 1.0F) * (std::size(kBars) - 1))];
  }
  return strip;
}

std::string_view unit_of(const std::string& file) {
  const std::string extension = lower_ascii(std::filesystem::path(file).extension().native());
  if (extension.starts_with(".xls") || extension == ".ods") return "sheet";
  if (extension.starts_with(".ppt") || extension == ".odp") return "slide";
  return extension == ".ipynb" ? "cell" : "page";
}

std::string place_of(const Source& source) {
  const std::string_view unit = unit_of(source.file);
  if (source.page && source.last_page > source.page)
    return fmt::format(", {}s {}-{}", unit, *source.page, *source.last_page);
  if (source.page && unit == "sheet")
    return fmt::format(", sheet {}, rows {}-{}", *source.page, source.line, source.last_line);
  if (source.page) return fmt::format(", {} {}", unit, *source.page);
  if (source.image) return "";
  return source.last_line > source.line ? fmt::format(":{}-{}", source.line, source.last_line)
                                        : fmt::format(":{}", source.line);
}

}  // namespace

std::string describe_sources(std::string_view question, const Answer& answer, int width, std::size_t most) {
  const Weights weights = weigh_words(question, answer.text);
  std::string text;
  if (!answer.heat.empty())
    text = fmt::format("Heat: [{}]\n", strip_of(answer.heat, width - columns("Heat: []")));
  text += "Sources:\n";
  std::int64_t hidden = 0;
  for (std::size_t rank = 0; const Source& source : answer.sources) {
    if (rank++ >= most && !source.used && !source.image) {
      ++hidden;
      continue;
    }
    text += fmt::format("  {}{}{}\n", printable_line(source.file), place_of(source),
                        source.used && !answer.coverage ? " (used)" : "");
    if (!source.image)
      text += fmt::format("{}{}\n", kIndent, excerpt(source.text, weights, width - columns(kIndent)));
  }
  if (hidden > 0) text += fmt::format("  and {} more, which --json gives\n", hidden);
  return text;
}

std::string describe_coverage(const Answer& answer) {
  const Coverage& coverage = *answer.coverage;
  std::string text =
      fmt::format("Went through {}{} tokens in {}, of which {} had something to say.",
                  coverage.tokens == answer.context_tokens ? "all " : "", format_count(coverage.tokens),
                  format_counted(coverage.sections, "section"), format_count(coverage.contributing));
  if (coverage.cut > 0)
    text += fmt::format(
        "\nThe notes on {} of them were cut at {} tokens. A smaller --reread makes shorter sections.",
        coverage.cut, coverage.section_limit);
  return text + '\n';
}

int source_width() {
  const int width = terminal_width(STDOUT_FILENO);
  return width > 0 ? std::min(width, kWidestSource) : kWidestSource;
}

}  // namespace longreach::tools
