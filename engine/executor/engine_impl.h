#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/context.h"
#include "engine/executor/executor.h"
#include "engine/executor/recent_pages.h"
#include "engine/multimodal/encoder_cache.h"
#include "engine/prompt/encoders.h"
#include "engine/prompt/model_impl.h"

namespace longreach {

class DraftEngine;

struct Engine::Impl {
  Impl(Model::Impl& source, const EngineOptions& options, std::int64_t tokens, const Observer& observer);

  // Plans for another length, and keeps the weights. There must be no contexts. Only the options for kept
  // tokens, later RAM, pixels and a first set of encoders may differ. If it throws, the engine is of no use
  // until a later call succeeds.
  void resize(const EngineOptions& options, std::int64_t tokens, const Observer& observer);

  // Brings one row of the last Score to the host, where it is valid until the engine is next used.
  // Throws as require_finite().
  std::span<const float> download(std::int64_t row, std::int64_t position);

  executor::Executor executor;
  const models::DecoderConfig& config;
  const Plan& plan;
  const Model::Impl& model;
  executor::RecentPages recent_pages;
  std::optional<EncoderCache> encoder_cache;
  std::shared_ptr<const Encoders> encoders;  // Each of these three may be null.
  std::unique_ptr<models::TextEncoder> embedder;
  std::unique_ptr<models::TextEncoder> reranker;
  std::shared_ptr<DraftEngine> draft;  // And so may this.
  executor::SequenceId next_sequence = 0;
  std::vector<float> downloaded;

 private:
  void make_encoders(const EngineOptions& options);
};

// From its next revise() or grow() on, the store keeps these rows with the context.
void keep_rows(Context& context, std::vector<storage::RowsShape> rows);

// Which contexts get parts of pages from each other: those of one engine with the same salt.
struct Sharing {
  std::string salt;
  bool gives = true;  // Otherwise it only takes.
};

// Lets an empty context, and its copies, use the engine's recent pages. Ingesting then finds them by itself.
void share_pages(Context& context, const Sharing& sharing);
// Appends as many of these tokens as recent pages have, with the bits that extend() would give them. Returns
// how many.
std::int64_t extend_from_recent(Context& context, std::span<const Token> tokens, const Observer& observer);
// Makes a recent page of the one that it is filling. One that it fills up becomes that by itself.
void remember_tail(Context& context);

// Throws std::runtime_error, which names `position`, so that a NaN is never ranked or sampled from.
void require_finite(std::span<const float> values, std::int64_t position);

// Raise it whenever the same weights, settings and tokens would give a page other bytes: after a change to a
// kernel, to a rule of attention, or to the layout of a block, a sketch or a page. Stored pages are then
// computed again. A test holds it against the bytes of a known page.
inline constexpr std::int64_t kArithmeticVersion = 3;

// Of the weights, as the ranks have read them.
storage::Digest checkpoint_digest(const Engine::Impl& engine);

// A hash of all that shapes a page, but for its tokens and the pages before it.
storage::Digest fingerprint(const Engine::Impl& engine, const AttentionSettings& settings);

// The same for the rows that its vision tower makes of a picture.
storage::Digest tower_fingerprint(const Engine::Impl& engine);

// Where the store has the terms that describe a picture, of which there are so many bytes.
inline constexpr std::int64_t kImageTermsBytes = 8 << 10;
storage::RowsShape image_terms_shape(const Engine::Impl& engine, const Picture& picture);

}  // namespace longreach
