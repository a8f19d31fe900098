#include "tools/serve/splitter.h"

#include "engine/request.h"
#include "engine/text.h"

namespace longreach::tools {

bool Splitter::pass_content(bool last, std::string& content) {
  const std::size_t start = held_.find_first_not_of(" \t\r\n");
  if (calls_in_text_ && !has_content_ && start != std::string::npos &&
      (held_[start] == '{' || held_[start] == '['))
    return true;
  const bool tagged = calls_in_text_ && held_.find(kCallTag) <= held_.find(kCallMarker);
  std::string passed;
  const bool found = pass_until(tagged ? kCallTag : std::string_view(&kCallMarker, 1), last, held_, passed);
  has_content_ |= !passed.empty();
  content += without_markers(passed);
  return found;
}

void Splitter::push(std::string_view piece, bool last, MessageParts& parts) {
  if (tools_.empty()) {
    parts.content += piece;
    return;
  }
  const bool idle = !last && only_adds_space(held_, piece);
  held_ += piece;
  if (!in_calls_ && !idle) in_calls_ = pass_content(last, parts.content);
  if (!in_calls_ || !last) return;
  std::optional<ParsedCalls> parsed = parse_calls(held_, tools_);
  parts.content += parsed ? parsed->content : without_markers(held_);
  if (parsed) parts.calls = std::move(parsed->calls);
}

}  // namespace longreach::tools
