#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace longreach::models {

// NFD, NFC, NFKD or NFKC.
struct NormalForm {
  bool compatibility = false;
  bool composed = false;
};

struct Normalization {
  std::optional<NormalForm> form;
  // SentencePiece turns spaces into U+2581. The reverse makes the same texts equal, and changes far fewer.
  bool marks_to_spaces = false;
  bool leading_space = false;  // A space goes before a text that is not empty.
};

// A normalised copy of a text, as valid UTF-8, that knows where each byte came from.
class NormalizedText {
 public:
  NormalizedText(std::string_view source, const Normalization& normalization);

  std::string_view text() const { return text_; }

  // The offset in the source of a byte of text(). All bytes of a changed character map to its start.
  std::size_t source_offset(std::size_t offset) const;

 private:
  struct Edit {
    std::size_t begin, end;
    std::size_t source_begin, source_end;
  };

  std::string text_;
  std::vector<Edit> edits_;
};

}  // namespace longreach::models
