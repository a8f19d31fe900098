#pragma once

#include <cstddef>
#include <cstdint>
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

// A normalised text, as valid UTF-8, that knows where each byte came from. It borrows a source that needs no
// change, so that must outlive it. Throws std::length_error for a change beyond 4 GiB.
class NormalizedText {
 public:
  NormalizedText(std::string_view source, const Normalization& normalization);

  std::string_view text() const { return edits_.empty() ? source_ : text_; }

  // The offset in the source of a byte of text(). All bytes of a changed character map to its start.
  std::size_t source_offset(std::size_t offset) const;

 private:
  struct Edit {
    std::uint32_t begin, end;
    std::uint32_t source_begin, source_end;
  };

  void replace(std::size_t source_begin, std::size_t source_end, std::string_view replacement);
  void copy_up_to(std::size_t source_end);

  std::string_view source_;
  std::string text_;
  std::vector<Edit> edits_;
};

}  // namespace longreach::models
