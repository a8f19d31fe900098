#include "engine/serve/stop_strings.h"

#include <algorithm>
#include <utility>

namespace longreach::serve {

std::size_t overlap_of(std::string_view text, std::string_view word) {
  std::size_t length = std::min(text.size(), word.size());
  while (!text.ends_with(word.substr(0, length))) --length;
  return length;
}

std::string StopStrings::push(std::string_view piece) {
  if (stopped_) return {};
  held_ += piece;
  std::pair first{std::string::npos, std::string::npos};  // Its end and its start.
  std::size_t doubtful = 0;
  for (const std::string& stop : stops_) {
    if (const std::size_t at = held_.find(stop); at != std::string::npos)
      first = std::min(first, {at + stop.size(), at});
    doubtful = std::max(doubtful, overlap_of(held_, stop));
  }
  stopped_ = first.first != std::string::npos;
  std::string sure = held_.substr(0, stopped_ ? first.second : held_.size() - doubtful);
  held_.erase(0, stopped_ ? held_.size() : sure.size());
  return sure;
}

std::string StopStrings::finish() { return std::exchange(held_, {}); }

}  // namespace longreach::serve
