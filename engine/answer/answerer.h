#pragma once

#include <string>
#include <vector>

#include "engine/answer/generation.h"
#include "engine/answer/rereading.h"
#include "engine/answer/thesaurus.h"

namespace longreach {

// A question on a transcript, and how to go about it.
struct Inquiry {
  std::string_view question;
  std::string topic;             // The words to search for.
  std::vector<Extent> searched;  // The pieces that may be sources.
  std::vector<Extent> hidden;    // The others.
  std::vector<Extent> turns;     // Those of the searched that are old questions and answers.
  std::vector<Turn> recent;      // They are read again whole.
  std::vector<Extent> attached;  // The pictures that came with it, or that it names.
  std::uint64_t seed = 0;
  bool reread = false;
};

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
  // Given the pictures that are `attached`, even none, it first chooses pictures, which may leave no room for
  // text.
  Findings search(const PromptMap& map, const Context& text, std::string_view topic, const Question& question,
                  std::optional<std::span<const Extent>> attached, const Observer& observer) const;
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
