#pragma once

#include <span>
#include <vector>

#include "engine/prompt/query.h"
#include "engine/retrieval/image_index.h"

// Which pictures a question points to. Each is a document of its own.
namespace longreach {

std::vector<Extent> pictures_of(const PromptMap& prompt);

struct PictureMatch {
  std::size_t index = 0;
  float votes = 0;
  bool named = false;  // Whether the model might well have used one of the question's words for it.
};

// One for each picture, the best first, and of equals the last. Each piece of the question's words is a
// vote, which the pictures share by how likely the model found that piece for each.
std::vector<PictureMatch> match_pictures(std::span<const ImageTerms* const> described,
                                         const models::Tokenizer& tokenizer, std::string_view question);

// The most tokens that choosing among a prompt's pictures, or rereading some, takes beside any passages.
std::int64_t picture_scratch_tokens(const models::DecoderConfig& config, const ImageLoad& images);

// What an answer is to look at again.
struct PictureChoice {
  std::vector<Extent> pictures;
  std::int64_t text_tokens = 0;  // The most of passages to go with them.
};

// Chooses among a prompt's pictures for one query, in steps. It takes all that are attached, if they fit in a
// short prompt. Otherwise it takes the one that best matches the topic, and of attached ones as many more as
// fit if the topic tells none apart. Where the text seems a better place to look, it takes none. All that it
// is given must outlive it.
class ImageRetriever {
 public:
  ImageRetriever(Engine& engine, ImageIndex& index, const PromptMap& map, const Query& query);

  bool done() const { return choice_.has_value(); }
  // If so, chunk() is to go in a forward pass. If not, call advance().
  bool has_chunk() const { return describer_ && describer_->has_chunk(); }
  Context::Chunk chunk() { return describer_->chunk(); }
  // `text_speaks` says whether the text has most of the question's words.
  void advance(bool text_speaks, const Observer& observer);
  PictureChoice choice() const { return *choice_; }

 private:
  std::int64_t trained_length() const;
  SharedPicture picture_at(const Extent& extent) const;
  bool fit(std::span<const Extent> pictures) const;
  // Goes on with the candidates that have no terms, and returns whether all have.
  bool describe(const Observer& observer);
  // Of the best few matches, if they are close, the one of which the model would soonest ask the question.
  // Each call reads one, and gives nothing until the last.
  std::optional<Extent> break_tie(std::span<const PictureMatch> ranked, const Observer& observer);

  Engine& engine_;
  ImageIndex& index_;
  const PromptMap& map_;
  const Query& query_;
  const std::vector<Extent> candidates_;
  std::vector<const ImageTerms*> described_;  // Of the first candidates.
  std::optional<ImageDescriber> describer_;
  std::vector<float> rival_scores_;
  std::optional<PictureChoice> choice_;
};

}  // namespace longreach
