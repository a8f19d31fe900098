#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/executor/engine_impl.h"
#include "engine/executor/state_slots.h"

namespace longreach::executor {

// Tokens that follow a sequence within one page, or several whole pages to ingest, and how to compute them.
struct Rows {
  std::span<const Token> tokens;
  Purpose purpose = Purpose::kIngest;
  models::Decoder::Until until = models::Decoder::Until::kStored;
  std::span<const float> score_weights;  // One for each token, to measure attention scores.
  bool kept = false;                     // Whether their page is for the stores, if they have a place for it.
  const HeadGroups* score_groups = nullptr;
  bool measures_mass = false;
  bool drafted = false;       // As in Context::Chunk.
  std::int64_t recalled = 0;  // How many of the first have been put in the tail by recall().

  bool decodes() const { return tokens.size() == 1 && until == models::Decoder::Until::kOutput; }
};

// Runs a pass, and returns what it measured, summed over the ranks.
std::vector<float> run_forward(Engine::Impl& engine, Forward command);

// What the workers of a sequence must agree on: how long it is, which of its pages they all have in their
// stores, and when they select. Each has the KV of its own heads. The engine must outlive it.
class SequenceState {
 public:
  SequenceState(Engine::Impl& engine, const AttentionSettings& settings);
  SequenceState(const SequenceState& other);
  SequenceState& operator=(const SequenceState&) = delete;
  ~SequenceState();

  Engine::Impl& engine() const { return engine_; }
  const AttentionSettings& settings() const { return settings_; }
  std::int64_t size() const { return size_; }
  std::int64_t pages() const { return std::ssize(inputs_); }
  // The tokens of a page that was ingested whole. None for any other.
  std::span<const Token> input(std::int64_t page) const;

  bool kept() const { return stored_ != nullptr; }
  // Whether that page need not be computed: every worker found it in its store, and all up to a state to go
  // on from.
  bool found(std::int64_t page) const { return has_place(page) && stored_->reusable[page]; }
  // Whether the state after so many pages is one to store, in which case no pass may go past it.
  bool stores_state_after(std::int64_t pages) const;

  // Keeps the first pages and nothing else, and leaves the store.
  void rewind(std::int64_t pages);
  // After that, gives it a place in the stores, and keeps only the pages that they have. Returns what all
  // have, under rank 0's name for it.
  StoredPages keep(Keep command, const Observer& observer);
  // For a conversation that is kept, and has no copies: keeps its first pages, and goes on with other tokens.
  void grow(Grow command, const Observer& observer);
  // Appends a page that was found.
  void reuse(std::span<const Token> tokens);
  // Waits until its pages are written, and those in the store are durable. The state after them is stored
  // too.
  void save(const Observer& observer);

  // These two are as share_pages() and remember_tail().
  void share(const Sharing& sharing);
  void remember();
  // Puts in its tail the first of these tokens that a recent page has, and returns how many. They follow it
  // within one page.
  std::int64_t recall(std::span<const Token> tokens, Purpose purpose, const Observer& observer);

  // The blocks around each hit to attend to, best hit first.
  void focus(std::vector<std::vector<std::int64_t>> hits);

  // Brings its state up to its end, from the store and else from its tokens. Returns the number of tokens in
  // whole pages that it had to compute again. It repairs damage as compute() does.
  std::int64_t resume(const Observer& observer);

  // Adds rows to a forward pass, once it has resumed, after which commit() may append any of the first.
  void add_to(Forward& command, const Rows& rows);
  void commit(std::int64_t count, const Observer& observer = {});
  // A pass of its own, which returns what the rows ask it to measure. Damaged pages
  // that it meets are computed again, to the same bytes. Throws storage::DamageError for one that has no
  // tokens or that is damaged once more.
  std::vector<float> compute(const Rows& rows, const Observer& observer);
  // Forgets the rows of a pass that has failed.
  void discard() { tentative_ = {}; }

 private:
  // What commit() needs of the last rows.
  struct Tentative {
    std::int64_t count = 0;
    bool decodes = false;
    bool kept = false;
    std::span<const Token> page;   // Set if they are pages that are ingested whole.
    std::vector<Token> tokens;     // If it has a state, and they are several.
    std::vector<Token> shareable;  // The same as the store names them, if they may go to a recent page.
  };

  // For each page that has a place in the stores.
  struct Stored {
    void append(const StoredPages& more);

    std::vector<bool> found, states, reusable;
  };

  // Its tokens, for as long as their keys and values follow from those alone, and not from a batch or a
  // focus.
  struct Shared {
    std::vector<storage::Digest> keys;  // For each page, of the salt and of the pages before it.
    std::vector<Token> tail;            // The first of the page that has the last key.
    bool gives = false;
  };

  bool has_state() const { return engine_.plan.state_pages > 0; }
  bool has_place(std::int64_t page) const { return kept() && page < std::ssize(stored_->found); }
  bool can_share(Purpose purpose) const;
  std::vector<Token> lasting(std::span<const Token> tokens) const;
  RecentPages::Copy tail_copy(bool recalls);
  void cut_back(std::int64_t pages);
  void add_page(std::span<const Token> input);
  void add_rows(Forward& command, const Rows& rows, std::int64_t position);
  std::vector<float> forward(const Rows& rows);
  void save_state(const Observer& observer);
  void recall_state(const Observer& observer);
  void catch_up_state(const Observer& observer, std::int64_t& replayed);
  void repairing(const std::function<void()>& work, const Observer& observer);
  std::optional<std::int64_t> first_damaged(const Observer& observer);
  void recompute(std::int64_t page, const Observer& observer);

  Engine::Impl& engine_;
  AttentionSettings settings_;
  SequenceId id_;
  std::int64_t size_ = 0;
  std::vector<std::shared_ptr<const std::vector<Token>>> inputs_;  // Null unless it was ingested whole.
  std::shared_ptr<Stored> stored_;
  StateSlots state_;
  std::vector<Token> past_state_;    // Its last tokens, if they are the accepted part of a pass.
  std::int64_t selection_life_ = 0;  // How many more decoded tokens the last selection may serve.
  std::vector<std::vector<std::int64_t>> focus_;
  Shared shared_;
  Tentative tentative_;
};

}  // namespace longreach::executor
