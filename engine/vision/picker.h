#pragma once

#include <span>
#include <vector>

#include "engine/search/pictures.h"
#include "engine/vision/album.h"

namespace longreach {

// The most tokens that choosing among a prompt's pictures, or rereading some, takes beside any passages. Its
// largest picture has `most` tokens, and all have `total`.
std::int64_t picture_scratch_tokens(const models::DecoderConfig& config, std::int64_t most,
                                    std::int64_t total);

// What an answer is to look at again.
struct PictureChoice {
  std::vector<Extent> pictures;
  std::int64_t text_tokens = 0;  // The most of passages to go with them.
};

// Chooses among a prompt's pictures. `attached` are those that came with the question, or that it names. The
// engine and the model must outlive it.
class Picker {
 public:
  Picker(Engine& engine, const Model::Parts& model) : engine_(engine), model_(model), album_(engine, model) {}

  // Forms one impression that choose() would, if there is any, and returns whether there was.
  bool look_at_next(const PromptMap& map, std::span<const Extent> attached, const Observer& observer);

  // All that are attached, if they fit in a short prompt. Otherwise the one that best matches the topic, and
  // of attached ones as many more as fit if the topic tells none apart. Where the text seems a better place
  // to look, it is none.
  PictureChoice choose(const PromptMap& map, std::span<const Extent> attached, std::string_view topic,
                       std::span<const Sense> senses, const Observer& observer);

 private:
  std::int64_t trained_length() const;
  SharedPicture picture_at(const PromptMap& map, const Extent& extent) const;
  bool fit(const PromptMap& map, std::span<const Extent> pictures) const;
  std::vector<PictureMatch> rank(const PromptMap& map, std::span<const Extent> candidates,
                                 std::string_view topic, const Observer& observer);
  // Of the best few matches, if they are close, the one of which the model would soonest ask the question.
  Extent settle(const PromptMap& map, std::span<const Extent> candidates,
                std::span<const PictureMatch> ranked, std::string_view topic, const Observer& observer);

  Engine& engine_;
  const Model::Parts& model_;
  Album album_;
};

}  // namespace longreach
