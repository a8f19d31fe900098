#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/store.h"

namespace longreach {

// The most that Context::focus() takes: enough for a question with several parts.
inline constexpr std::size_t kFocusHits = 4;

// A context as the store has it.
struct Kept {
  std::uint64_t id = 0;
  bool known = false;             // Whether it was there already.
  std::int64_t found_tokens = 0;  // Of its first pages, up to one that must be computed.
};

// The tokens whose logits lie above a floor, in rising order. They are the likeliest hundred or so, as a
// rule.
struct Likeliest {
  std::vector<Token> tokens;
  std::vector<float> logits;
  float floor = 0;
};

// One sequence of tokens, and their keys and values. The engine must outlive it, and plans for one more
// than its batch. After an exception it holds some of the tokens that it was given, as size() tells. An
// ingested page that proves damaged is computed again, with a warning to the observer of the call that needed
// it.
class Context {
 public:
  // `mode` overrides the engine's.
  explicit Context(Engine& engine, std::optional<AttentionMode> mode = {});
  // A copy shares the full pages of the original and then grows by itself.
  Context(const Context& other);
  Context& operator=(const Context&) = delete;
  ~Context();

  std::int64_t size() const;
  AttentionMode mode() const;

  // Reads text whose logits nobody needs. Each page, or part of one, follows the ingest rule of its position.
  void ingest(std::span<const Token> tokens, const Observer& observer = {});

  // As ingest(), for an empty context. Whole pages that the store has are reused, and the others are saved
  // there as they are finished, with `input`, even if this throws. Returns the number of tokens reused. If
  // the engine was planned without kept tokens, the store is left alone.
  std::int64_t keep(std::span<const Token> tokens, Input input, const Observer& observer = {});

  // keep() in two steps, for a text that grows or changes. This one computes nothing. It cuts the context
  // back to the whole pages that `tokens` start with, and stores `input`, if any, in place of `predecessor`.
  // The context must have no copies.
  std::optional<Kept> revise(std::span<const Token> tokens, std::optional<Input> input,
                             std::optional<std::uint64_t> predecessor, const Observer& observer = {});
  // As revise(), for a conversation, whose owner stores its text. The first `unchanged` tokens are those of
  // the last call, which had the same id and no image that these lack. The work is that of the other tokens.
  void grow(std::span<const Token> tokens, std::int64_t unchanged, const storage::Growth& growth,
            const Observer& observer = {});
  // Ingests what the context lacks of the tokens that it was last revised for. If that is cancelled, a later
  // call goes on. Returns the number of them that the store had.
  std::int64_t catch_up(std::span<const Token> tokens, const Observer& observer = {});
  // The same for one page at most, without waiting until it is saved. Tokens that a recent page had count
  // too.
  std::int64_t read_page(std::span<const Token> tokens, const Observer& observer = {});
  // The same for as many pages as one pass takes, which on a GPU is several.
  std::int64_t read_chunk(std::span<const Token> tokens, const Observer& observer = {});
  // Waits until the store has every page that was read, so that other contexts find them.
  void save(const Observer& observer = {});

  // Makes later tokens attend to the text around the first few of these positions, and to the first most,
  // wherever far blocks are selected, from a quarter of the trained length on. That takes up to half of the
  // budget. It replaces any earlier focus.
  void focus(std::span<const std::int64_t> positions);

  // Appends at least one token, retrieving far blocks for each, and returns the logits that follow the last.
  // They are valid until the engine is next used. Throws std::runtime_error if they are not finite.
  std::span<const float> extend(std::span<const Token> tokens, const Observer& observer = {});

  // One context's rows of a forward pass.
  struct Chunk {
    Context* context = nullptr;
    std::span<const Token> tokens;  // From one up to its chunk_limit().
    std::int64_t scored = 1;        // How many of the last get their logits, in order.
    std::function<void(std::span<const float>)> on_logits;  // It may call commit(), but nothing else.
    // If set, it comes first, and spares the copy of a row's logits by returning true. It may call commit()
    // too.
    std::function<bool(const Likeliest&)> on_likeliest;
    // Whether it ends with a draft, of up to draft_limit() tokens. Each row then gets what it would get if
    // decoded alone, and none gets logits once the context has committed.
    bool drafted = false;
  };

  // The most tokens that its next chunk may have: what is left of its page, or one under exact selection.
  std::int64_t chunk_limit() const;
  // The most tokens of a draft after its next one. It is 0 where tokens share a selection.
  std::int64_t draft_limit() const;

  // Computes a ragged batch in one pass over the weights. The contexts are distinct, of one engine, and no
  // more than its batch, and there are 256 tokens at most. On the CPU each gets the bits that it would get
  // alone. The tokens are tentative: a context keeps its size until commit(). Adding their attention to
  // `mass` costs as much as dense attention, and needs contexts within the trained length.
  static void forward(std::span<const Chunk> chunks, const Observer& observer = {},
                      AttentionMass* mass = nullptr);
  // Appends the first `count` tokens of its last chunk, and forgets the others.
  void commit(std::int64_t count);

  // A token for a context, and where its logits go.
  struct Move {
    Context* context = nullptr;
    Token token = 0;
    std::function<void(std::span<const float>)> on_logits;  // It must not use the engine.
  };

  // As forward(), and commits each token before its logits are given.
  static void extend_together(std::span<const Move> moves, const Observer& observer = {});

  // As extend(), with the logits that follow each token.
  void predict(std::span<const Token> tokens, const std::function<void(std::span<const float>)>& on_logits);

  // Appends tokens as extend() does, and returns the attention score of each block of 32 tokens: the squares
  // of the probabilities that the tokens' query heads gave it, summed with one weight for each token. Where a
  // focus would count, far blocks are folded, so that none gains by being nearer.
  std::vector<float> search(std::span<const Token> tokens, std::span<const float> weights,
                            const Observer& observer = {});

  // The same, for each of some groups of KV heads: the first block's scores, then the second's, and so on.
  std::vector<float> search_by(const HeadGroups& groups, std::span<const Token> tokens,
                               std::span<const float> weights, const Observer& observer = {});

  struct Impl;
  Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace longreach
