#include "engine/search/edges.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "engine/search/words.h"
#include "engine/vision/marks.h"

namespace longreach {
namespace {

using Words = std::set<std::string>;

const Words kFirst = {"earliest", "first", "oldest", "opening"};
const Words kLast = {"final", "last", "latest", "newest"};
const Words kLines = {"entry", "line"};
const Words kIdle = {"document", "file", "give", "it",   "its",  "log",  "me",   "please", "quote",
                     "read",     "s",    "say",  "says", "show", "tell", "text", "this",   "very"};

// Of a line that goes on for longer.
constexpr std::int64_t kLongestLineBytes = 256;

// The documents that have lines. Old turns count only where there is no other text.
std::vector<Extent> texts_of(const PromptMap& prompt) {
  std::vector<Extent> texts;
  std::vector<Extent> turns;
  for (const Extent& document : prompt.documents) {
    if (!is_picture(document.of(prompt.text)))
      (overlaps(prompt.turns, document) ? turns : texts).push_back(document);
  }
  return texts.empty() ? turns : texts;
}

}  // namespace

std::optional<Extent> find_edge(const PromptMap& prompt, std::string_view question) {
  bool first = false;
  bool last = false;
  bool line = false;
  for (const Word& word : content_words(question)) {
    const std::string lower = lower_case(word.text);
    bool* flag = kFirst.contains(lower)   ? &first
                 : kLast.contains(lower)  ? &last
                 : kLines.contains(lower) ? &line
                                          : nullptr;
    if (flag == nullptr && !kIdle.contains(lower)) return std::nullopt;
    if (flag != nullptr) *flag = true;
  }
  if (!line || first == last) return std::nullopt;
  const std::vector<Extent> texts = texts_of(prompt);
  if (texts.empty()) return std::nullopt;

  const Extent document = trim(prompt.text, first ? texts.front() : texts.back());
  const std::string_view text = document.of(prompt.text);
  const std::int64_t size = std::ssize(text);
  const auto length = static_cast<std::int64_t>(first ? std::min(text.find('\n'), text.size())
                                                      : text.size() - (text.rfind('\n') + 1));
  const std::int64_t kept = std::min(length, kLongestLineBytes);
  const Extent edge = widen_to_characters(text, first ? Extent{0, kept} : Extent{size - kept, size});
  return Extent{document.begin + edge.begin, document.begin + edge.end};
}

}  // namespace longreach
