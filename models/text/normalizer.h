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

// A copy of a text as valid UTF-8, in a normal form if one is given, that knows where each byte came from.
class NormalizedText {
 public:
  NormalizedText(std::string_view source, std::optional<NormalForm> form);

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
