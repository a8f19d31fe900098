#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/text/bpe.h"
#include "models/text/vocabulary.h"

namespace longreach::models {

// Pieces and merges as a file spells them. They wait here, since a file may give them in either order, and
// before it tells its alphabet.
class BpeTables {
 public:
  void add_piece(std::int64_t id, std::string_view spelling) { pieces_.emplace_back(id, keep(spelling)); }
  void add_merge(std::string_view left, std::string_view right) {
    merges_.emplace_back(keep(left), keep(right));
  }
  // Returns whether the line is "left right", or a header.
  bool add_merge_line(std::string_view line);

  // Both throw ModelError if the tables are inconsistent. The earlier merge has the lower rank.
  void fill(Vocabulary& vocabulary) const;
  std::vector<Merge> merges(const Vocabulary& vocabulary) const;

 private:
  struct Spelling {
    std::size_t begin, size;
  };

  Spelling keep(std::string_view spelling);
  std::string_view view(Spelling spelling) const {
    return std::string_view(text_).substr(spelling.begin, spelling.size);
  }

  std::string text_;
  std::vector<std::pair<std::int64_t, Spelling>> pieces_;
  std::vector<std::pair<Spelling, Spelling>> merges_;
};

// SentencePiece trains no piece of over 512 characters. Finding a piece's merges is quadratic in its size.
inline constexpr std::size_t kMaxPieceBytes = 2048;

// SentencePiece lists no merges: it joins any two neighbours that make a piece, the best score first. The
// scores go by id, and none may be NaN.
std::vector<Merge> merges_by_score(std::span<const double> scores, const Vocabulary& vocabulary);

}  // namespace longreach::models
