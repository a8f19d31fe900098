#include "models/text/bpe_tables.h"

#include <algorithm>
#include <functional>

#include "models/text/tokenizer_errors.h"
#include "models/utf8.h"

namespace longreach::models {

bool BpeTables::add_merge_line(std::string_view line) {
  if (line.starts_with("#version")) return true;
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos || space != line.rfind(' ')) return false;
  add_merge(line.substr(0, space), line.substr(space + 1));
  return true;
}

void BpeTables::fill(Vocabulary& vocabulary) const {
  for (const auto& [id, spelling] : pieces_) vocabulary.add_piece(id, view(spelling));
}

std::vector<Merge> BpeTables::merges(const Vocabulary& vocabulary) const {
  const auto piece = [&](std::string_view bytes) {
    if (const std::optional<Token> token = vocabulary.find_piece(bytes)) return *token;
    throw tokenizer_errors::damaged(
        fmt::format("a merge needs {}, which is not in the vocabulary", tokenizer_errors::excerpt(bytes)));
  };
  std::vector<Merge> result;
  result.reserve(merges_.size());
  for (const auto& [left_spelling, right_spelling] : merges_) {
    const std::optional<std::string> left = spelled_bytes(view(left_spelling), vocabulary.alphabet());
    const std::optional<std::string> right = spelled_bytes(view(right_spelling), vocabulary.alphabet());
    if (!left || !right) continue;  // No word can hold this pair.
    result.push_back(
        {piece(*left), piece(*right), piece(*left + *right), static_cast<std::uint32_t>(result.size())});
  }
  return result;
}

BpeTables::Spelling BpeTables::keep(std::string_view spelling) {
  text_ += spelling;
  return {text_.size() - spelling.size(), spelling.size()};
}

std::vector<Merge> merges_by_score(std::span<const double> scores, const Vocabulary& vocabulary) {
  std::vector<double> sorted(scores.begin(), scores.end());
  std::ranges::sort(sorted, std::greater());

  std::vector<Merge> merges;
  for (Token id = 0; id < std::ssize(scores); ++id) {
    const std::string_view bytes = vocabulary.bytes(id);
    if (vocabulary.find_piece(bytes) != id) continue;
    const auto rank = static_cast<std::uint32_t>(
        std::ranges::lower_bound(sorted, scores[id], std::greater()) - sorted.begin());
    for (std::size_t cut = 1; cut < bytes.size(); ++cut) {
      if (utf8::is_continuation(bytes[cut])) continue;
      const std::optional<Token> left = vocabulary.find_piece(bytes.substr(0, cut));
      const std::optional<Token> right = left ? vocabulary.find_piece(bytes.substr(cut)) : std::nullopt;
      if (right) merges.push_back({*left, *right, id, rank});
    }
  }
  return merges;
}

}  // namespace longreach::models
