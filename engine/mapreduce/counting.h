#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/prompt/intent.h"
#include "engine/prompt/prompt.h"

// No model counts well. So it only says what to look for, and the code goes through every line.
namespace longreach {

// The strings that a line must all have. With none, every line counts.
using Filter = std::vector<std::string>;

struct FilterRequest {
  Chat chat;
  bool prose = false;  // If not, as in a log, there is nothing to count but lines.
};

// Asks for the filter that answers a question, and shows the likeliest kinds of line. Its last message is the
// start of the reply, which the model is to go on with.
FilterRequest filter_request(const PromptMap& prompt, std::string_view question,
                             const IntentClassifier* classifier = nullptr);
// Nothing, if the model says that no fixed text will do.
std::optional<Filter> parse_filter(std::string_view reply);

struct Tally {
  std::int64_t lines = 0;
  std::int64_t all_lines = 0;    // But for blank ones.
  std::int64_t occurrences = 0;  // Of a filter's only string, or else as `lines`.
  std::vector<Extent> first_lines;
  Filter filter;  // As it was applied.
};

// A string matches whole words, in its own letter case. If no line does, it may have any case, then lie
// (unless it has digits) within words, and at last have its words in any order and form.
Tally tally(const PromptMap& prompt, const Filter& filter);

// It names the filter, so that the user can check it. It is in Chinese if the question is.
std::string describe_tally(const Tally& tally, std::string_view question);

// Whether most lines are an earlier one with other numbers, as in a log. It looks at the ends of the last few
// documents.
bool are_records(std::string_view text, std::span<const Extent> documents);

}  // namespace longreach
