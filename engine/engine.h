#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model.h"
#include "engine/observer.h"
#include "engine/options.h"
#include "engine/runtime.h"
#include "engine/shares.h"

namespace longreach {

// A model on one device or several, with the tiers that hold its contexts. One thread at a time may use an
// engine and the objects made from it, and the Model must outlive them all.
class Engine {
 public:
  // Plans memory and disk for contexts of `tokens` tokens in all, and only then fetches and loads the
  // weights. Throws std::invalid_argument for options that make no sense, and std::runtime_error for a plan
  // that does not fit, a GPU that was asked for and cannot be used, or a model that cannot be loaded.
  Engine(const Model& model, const EngineOptions& options, std::int64_t tokens,
         const Observer& observer = {});
  ~Engine();

  // The device, threads and weight format that were chosen, such as "cpu (avx2, 2 threads), int8 weights".
  std::string describe() const;
  // Why that device, such as "it is the first GPU with room".
  const std::string& device_reason() const;
  // With every length settled. Where a default window, budget or life differs within the trained length, the
  // first has the one beyond it.
  AttentionOptions attention() const;
  AttentionOptions attention_within_trained_length() const;
  std::string weight_type() const;
  std::string kv_type() const;
  // Of every weight as the checkpoint gives it, in hexadecimal. It differs with the split among ranks.
  std::string checkpoint_hash() const;
  TierUse tier_use() const;
  // How many tiles of images its tower has encoded. Those that came from the store do not count.
  std::int64_t encoded_tiles() const;
  // How many contexts may decode together.
  std::int64_t batch() const;

  // A unit vector for each text, as a query or as a passage. None, without an embedder.
  std::vector<std::vector<float>> embed(std::span<const std::string> texts, bool queries);
  // The reranker's logit for each passage. None, without one.
  std::vector<float> rerank(std::string_view query, std::span<const std::string> passages);

  struct Impl;
  Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace longreach
