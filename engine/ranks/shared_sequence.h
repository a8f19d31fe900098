#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/engine_parts.h"

namespace longreach::ranks {

// Tokens that follow a sequence within one page, and how to compute them.
struct Chunk {
  std::span<const Token> tokens;
  Purpose purpose = Purpose::kIngest;
  models::Decoder::Until until = models::Decoder::Until::kStored;
  std::span<const float> heat_weights;  // One for each token, to measure heat.
  bool kept = false;  // Whether they are those that the stores have a place for, if there is one.

  bool decodes() const { return tokens.size() == 1 && until == models::Decoder::Until::kOutput; }
};

// A sequence of which each rank has its own heads' part. It knows all that the ranks must agree on: how long
// it is, which of its pages they all have in their stores, and when they select. The engine must outlive it.
class SharedSequence {
 public:
  SharedSequence(Engine::Parts& engine, const AttentionSettings& settings);
  SharedSequence(const SharedSequence& other);
  SharedSequence& operator=(const SharedSequence&) = delete;
  ~SharedSequence();

  Engine::Parts& engine() const { return engine_; }
  const AttentionSettings& settings() const { return settings_; }
  std::int64_t size() const { return size_; }
  std::int64_t pages() const { return std::ssize(inputs_); }
  // The tokens of a page that was ingested whole. None for any other.
  std::span<const Token> input(std::int64_t page) const;

  bool kept() const { return found_ != nullptr; }
  // Whether every rank found that page in its store.
  bool found(std::int64_t page) const { return has_place(page) && (*found_)[page]; }

  // Keeps the first pages and nothing else, and leaves the store.
  void rewind(std::int64_t pages);
  // After that, gives it a place in the stores, and keeps only the pages that they have. Returns what all
  // have, under rank 0's name for it.
  Holding keep(Keep order, const Observer& observer);
  // For a conversation that is kept, and has no copies: keeps its first pages, and goes on with other tokens.
  void grow(Grow order, const Observer& observer);
  // Appends a page that was found.
  void reuse(std::span<const Token> tokens);
  // Waits until its pages are written, and those in the store are durable.
  void save(const Observer& observer);

  // The blocks of each place to heed, best place first.
  void focus(std::vector<std::vector<std::int64_t>> places);

  // Computes a chunk, and returns the heat of each block, if it was asked for. Damaged pages that it meets
  // are computed again, to the same bytes. Throws storage::DamageError for one that has no tokens or that is
  // damaged once more. The sequence is unchanged if it throws.
  std::vector<float> append(const Chunk& chunk, const Observer& observer);

  // The same in two steps and without repair, so that several sequences can share an order.
  Forward::Chunk part_in(const Chunk& chunk) const;
  void advance(const Chunk& chunk);

 private:
  bool has_place(std::int64_t page) const { return kept() && page < std::ssize(*found_); }
  void cut_back(std::int64_t pages);
  void add_page(std::span<const Token> input);
  std::vector<float> forward(const Chunk& chunk);
  std::optional<std::int64_t> first_damaged(const Observer& observer);
  void recompute(std::int64_t page);

  Engine::Parts& engine_;
  AttentionSettings settings_;
  SequenceId id_;
  std::int64_t size_ = 0;
  std::vector<std::shared_ptr<const std::vector<Token>>>
      inputs_;                                // Null for a page that was not ingested whole.
  std::shared_ptr<std::vector<bool>> found_;  // For each page that has a place in the stores.
  std::int64_t selection_life_ = 0;           // How many more decoded tokens the last selection may serve.
  std::vector<std::vector<std::int64_t>> focus_;
};

}  // namespace longreach::ranks
