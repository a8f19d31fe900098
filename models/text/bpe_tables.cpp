#include "models/text/bpe_tables.h"

#include "models/text/tokenizer_errors.h"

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

}  // namespace longreach::models
