#pragma once

#include <string>
#include <vector>

#include "engine/generation.h"
#include "engine/prompt/transcript.h"
#include "engine/thesaurus.h"
#include "engine/vision/picker.h"

namespace longreach {

// A question on a transcript, and how to go about it.
struct Inquiry {
  std::string_view question;
  std::string topic;             // The words to search for.
  std::vector<Extent> searched;  // The pieces that may be sources.
  std::vector<Extent> hidden;    // The others.
  std::vector<Turn> recent;      // They are read again whole.
  std::vector<Extent> attached;  // The pictures that came with it, or that it names.
  std::uint64_t seed = 0;
  bool reread = false;
};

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
};

Rereading choose_rereading(const PromptMap& map, const Findings& findings, std::int64_t budget,
                           bool follows_up);

// Searches, rereads and decodes. The engine and the model must outlive it.
class Answerer {
 public:
  Answerer(Engine& engine, const Model::Parts& model, std::optional<AttentionMode> mode);

  // Whether the end of a prompt so long cannot attend to all of it.
  bool prunes(std::int64_t prompt_tokens) const;
  // Whether it cannot even attend to its start at the true distance.
  bool loses_the_start(std::int64_t prompt_tokens) const;
  // Whether its answer heeds a focus.
  bool heeds_focus(std::int64_t prompt_tokens) const;

  // `text` holds the transcript. If the inquiry rereads, it may hold only the start, and the rest is searched
  // by its words alone. An exception leaves in `answer` what was said until then.
  void answer(const Transcript& transcript, const Context& text, const Inquiry& inquiry, Answer& answer,
              const OnText& on_text, const Observer& observer) const;

  // Runs the question after `text`, which holds the start of the map's tokens, and matches the topic's words.
  Findings search(const PromptMap& map, const Context& text, std::string_view topic, const Question& question,
                  const Observer& observer) const;
  Picker& picker() const { return picker_; }

 private:
  Reach reach_at(std::int64_t position) const;
  bool slides_past(std::int64_t prompt_tokens) const;

  Engine& engine_;
  AttentionSettings settings_;
  Thesaurus thesaurus_;
  mutable Picker picker_;  // It only remembers.
};

}  // namespace longreach
