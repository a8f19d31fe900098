#pragma once

#include <span>
#include <vector>

#include "engine/search/senses.h"
#include "engine/vision/album.h"

namespace longreach {

// The most tokens that choosing among a prompt's pictures, or rereading some, takes beside any passages. Its
// largest picture has `most` tokens, and all have `total`.
std::int64_t picture_scratch_tokens(const models::DecoderConfig& config, std::int64_t most,
                                    std::int64_t total);

// What an answer is to look at again.
struct PictureChoice {
  std::vector<Extent> pictures;
  bool with_text = true;
};

// Chooses among a prompt's pictures. `attached` are those that came with the question, or that it names. The
// engine and the model must outlive it.
class Picker {
 public:
  Picker(Engine& engine, const Model::Parts& model) : engine_(engine), model_(model), album_(engine, model) {}

  // Forms one impression that choose() would, if there is any, and returns whether there was.
  bool look_at_next(const PromptMap& map, std::span<const Extent> attached, const Observer& observer);

  // All that are attached if they fit in a short prompt, and else the one that best matches the topic. Beside
  // text, that must have something to do with it.
  PictureChoice choose(const PromptMap& map, std::span<const Extent> attached, std::string_view topic,
                       std::span<const Sense> senses, const Observer& observer);

 private:
  SharedPicture picture_at(const PromptMap& map, const Extent& extent) const;
  bool fit(const PromptMap& map, std::span<const Extent> pictures) const;

  Engine& engine_;
  const Model::Parts& model_;
  Album album_;
};

}  // namespace longreach
