#pragma once

#include <span>
#include <string>
#include <string_view>

namespace longreach::serve {

// Cuts a text that comes in pieces before the first of some strings to be completed. How the text is split
// changes nothing. The strings must outlive it, and none is empty.
class StopStrings {
 public:
  explicit StopStrings(std::span<const std::string> stops) : stops_(stops) {}

  // The text that is now known to come before any of them.
  std::string push(std::string_view piece);
  // What was held back, at the end of the text.
  std::string finish();
  bool stopped() const { return stopped_; }

 private:
  std::span<const std::string> stops_;
  std::string held_;
  bool stopped_ = false;
};

// The length of the longest end of `text` that is a start of `word`.
std::size_t overlap_of(std::string_view text, std::string_view word);

}  // namespace longreach::serve
