#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "engine/context.h"
#include "engine/executor/engine_impl.h"

namespace longreach {

// What a model would say of a picture: the pieces of words that it found likely at any step, when it was
// asked about that picture alone. Attention over a long context tells pictures apart far less well.
class ImageTerms {
 public:
  static constexpr std::int64_t kPieces = 1024;

  struct Entry {
    std::uint32_t piece = 0;
    float probability = 0;
  };
  using Entries = std::array<Entry, kPieces>;  // In the order of their pieces.

  // The same for a token in any letter case, and with or without a space before it.
  static std::uint32_t piece_of(std::string_view token_bytes);

  // The most tokens that describing a picture takes beside its own.
  static constexpr std::int64_t kScratchTokens = 1024;

  // 0 for a piece that was never among the likeliest.
  float probability(std::uint32_t piece) const;

  Entries entries;
};

// Has the model look at a picture, in a short context of its own, and notes what it says and nearly says.
class ImageDescriber {
 public:
  ImageDescriber(Engine& engine, SharedPicture picture);

  bool done() const;
  // If so, chunk() is to go in a forward pass. If not, call read().
  bool has_chunk() const { return !pending_.empty(); }
  Context::Chunk chunk();
  // A page of the picture.
  void read(const Observer& observer);

  const SharedPicture& picture() const { return picture_; }
  ImageTerms terms() const;

 private:
  // What the model has answered to the present question.
  struct Reply {
    std::set<Token> said;
    float sureness = 1;
    std::int64_t tokens = 0;
    std::int64_t stale_tokens = 0;
  };

  void take_logits(std::span<const float> logits);

  const Model::Impl& model_;
  SharedPicture picture_;
  std::vector<Token> opening_;
  Context context_;
  std::size_t question_ = 0;
  std::optional<Reply> reply_;  // Set once the context is back at the picture.
  std::vector<Token> pending_;
  std::vector<float> peaks_;  // Each token's highest probability.
};

// The logarithm of how likely the model is to ask this very question of the picture. It takes no more tokens
// than describing does.
float likelihood_of_question(Engine& engine, const Picture& picture, std::string_view question,
                             const Observer& observer);

// The terms of the pictures that are in use. Each is described once, and its terms are stored beside its
// rows. The engine must outlive it.
class ImageIndex {
 public:
  explicit ImageIndex(const Engine::Impl& engine) : engine_(engine) {}

  // Null if it has yet to be described. The result is valid for as long as the picture is kept.
  const ImageTerms* find(const SharedPicture& picture);
  void add(const SharedPicture& picture, const ImageTerms& terms);

 private:
  struct Entry {
    std::weak_ptr<const Picture> picture;
    ImageTerms terms;
  };

  const ImageTerms& remember(const SharedPicture& picture, const ImageTerms& terms);

  const Engine::Impl& engine_;
  std::map<storage::Digest, Entry> entries_;
};

}  // namespace longreach
