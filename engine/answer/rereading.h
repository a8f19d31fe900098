#pragma once

#include <optional>
#include <vector>

#include "engine/prompt/transcript.h"
#include "engine/search/senses.h"
#include "engine/vision/picker.h"

// How much an answer reads again, and what.
namespace longreach {

// How many tokens an answer rereads, if it does.
std::int64_t reread_budget(const models::DecoderConfig& config, const ReaderOptions& options,
                           std::int64_t trained_length);

// Throws std::invalid_argument if an answer on so many tokens could reread more than the trained length.
void require_fitting_reread(const ReaderOptions& options, std::int64_t tokens, std::int64_t trained);

// The most tokens that answering a question takes beside the transcript's. Throws std::runtime_error if the
// context limit leaves no room for an answer.
std::int64_t scratch_tokens(const Transcript& transcript, std::string_view question,
                            std::span<const Turn> recent = {});

struct Findings {
  std::vector<Sense> senses;
  std::vector<std::int64_t> places;  // The tokens that the question points to, best first.
  std::vector<float> heat;           // As in Answer.
  bool spread_thin = false;
  std::optional<Extent> edge;  // The text's first or last line, if just that is asked for.
  PictureChoice choice;
};

struct Rereading {
  std::vector<Extent> passages;  // In the order of the text.
  std::vector<Extent> order;     // As they are read, with the sentences that come twice.
  Extent subject;                // What a follow-up points back to. It may be empty.
  // No recent turn is read with it. A question for a line leans on none, and after one like it a small model
  // would repeat its answer.
  bool stands_alone = false;
};

Rereading choose_rereading(const PromptMap& map, const Findings& findings, std::int64_t budget,
                           bool follows_up);

}  // namespace longreach
