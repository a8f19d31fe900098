#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/executor/draft_engine.h"
#include "engine/executor/engine_impl.h"

namespace longreach {
namespace {

// Each rank's pages depend on how all the others compute.
storage::Hasher hash_of_ranks(const Engine::Impl& engine) {
  storage::Hasher hasher;
  hasher.add(kArithmeticVersion);
  for (const executor::WorkerInfo& worker : engine.executor.infos())
    hasher.add(worker.arithmetic).add(worker.weights);
  return hasher;
}

// A service tells its clients how much was reused. Were that exact, one could find another's prompt by
// guessing a token at a time. vLLM's blocks are of this size.
constexpr std::int64_t kSharedStep = 16;

executor::RecentPages recent_pages_of(const Plan& plan) {
  return {plan.recent_pages, plan.shared ? kSharedStep : 1};
}

AttentionOptions options_of(const AttentionSettings& settings, const Sparsity& sparsity) {
  return {settings.mode,        settings.sinks,          sparsity.window,    sparsity.budget,
          settings.dense_until, settings.trained_length, settings.selection, sparsity.selection_life};
}

}  // namespace

storage::Digest checkpoint_digest(const Engine::Impl& engine) {
  storage::Digest digest = engine.executor.infos().front().weights;
  for (const executor::WorkerInfo& worker : engine.executor.infos().subspan(1))
    digest = storage::Hasher().add(digest).add(worker.weights).digest();
  return digest;
}

// The settings are taken apart by a binding, so that a new field stops the build until it is hashed, or not.
storage::Digest fingerprint(const Engine::Impl& engine, const AttentionSettings& settings) {
  storage::Hasher hasher = hash_of_ranks(engine);
  hasher.add(engine.plan.weight_type, engine.plan.kv_type);

  // Only questions and answers depend on the selection and its life.
  const auto& [mode, sinks, dense_until, trained_length, selection, within, beyond, lasting_from] = settings;
  hasher.add(mode, sinks, beyond.window, beyond.budget, dense_until, trained_length);
  if (mode == AttentionMode::kSparse && dense_until < trained_length && within.budget > 0)
    hasher.add(within.window, within.budget);

  if (engine.config.vision) hasher.add(tower_fingerprint(engine));
  hasher.add_bytes(models::fingerprint_of(engine.config).bytes());
  return hasher.digest();
}

storage::Digest tower_fingerprint(const Engine::Impl& engine) {
  storage::Hasher hasher = hash_of_ranks(engine);
  hasher.add(tower_shape(engine.config, engine.plan.weight_type).type);
  hasher.add_bytes(models::fingerprint_of(*engine.config.vision).bytes());
  return hasher.digest();
}

storage::RowsShape image_terms_shape(const Engine::Impl& engine, const Picture& picture) {
  constexpr int kVersion = 1;  // Raise it with any change to how pictures are described.
  storage::Hasher variant;
  variant.add(kVersion).add(fingerprint(engine, engine.plan.settings)).add(picture.digest);
  return {{picture.image, variant.digest().low}, 1, kImageTermsBytes};
}

Engine::Impl::Impl(Model::Impl& source, const EngineOptions& options, std::int64_t tokens,
                   const Observer& observer)
    : executor(source.files, source.config, options, tokens, observer),
      config(executor.workers().config()),
      plan(executor.workers().plan()),
      model(source),
      recent_pages(recent_pages_of(plan)) {
  make_encoders(options);
}

void Engine::Impl::resize(const EngineOptions& options, std::int64_t tokens, const Observer& observer) {
  encoder_cache.reset();
  executor.execute(executor::Release());
  executor.execute(executor::Resize{options, tokens}, observer);
  recent_pages = recent_pages_of(plan);
  make_encoders(options);
}

void Engine::Impl::make_encoders(const EngineOptions& options) {
  if (options.encoders && !encoders) {
    encoders = options.encoders;
    kernels::Device& device = executor.workers().first_device();
    if (encoders->embedder) embedder = encoders->embedder->load(device);
    if (encoders->reranker) reranker = encoders->reranker->load(device);
  }
  if (!config.vision) return;
  const auto encode = [this](const Pixels& tile) {
    return std::move(executor.execute(executor::Encode{tile}).front().values);
  };
  encoder_cache.emplace(EncoderCache::Dependencies{config, encode, model.images,
                                                   plan.keeps ? &executor.workers().folder() : nullptr,
                                                   tower_fingerprint(*this), plan.image_pixels});
}

std::span<const float> Engine::Impl::download(std::int64_t row, std::int64_t position) {
  downloaded.clear();
  for (const executor::Report& report : executor.execute(executor::Download{row}))
    downloaded.insert(downloaded.end(), report.values.begin(), report.values.end());
  require_finite(downloaded, position);
  return downloaded;
}

void require_finite(std::span<const float> values, std::int64_t position) {
  if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
    executor::throw_not_finite(position);
}

Engine::Engine(const Model& model, const EngineOptions& options, std::int64_t tokens,
               const Observer& observer) {
  const auto draft = options.speculate && options.draft_model
                         ? std::make_shared<DraftEngine>(model, options, observer)
                         : nullptr;
  impl_ = std::make_unique<Impl>(model.impl(), draft ? draft->beside(options) : options, tokens, observer);
  impl_->draft = draft;
}

Engine::~Engine() = default;

std::string Engine::describe() const {
  std::vector<std::string> names(impl_->executor.infos().size());
  std::ranges::transform(impl_->executor.infos(), names.begin(), &executor::WorkerInfo::device);
  return fmt::format("{}, {} weights", describe_devices(names), weight_type());
}

const std::string& Engine::device_reason() const { return impl_->executor.workers().device_reason(); }

AttentionOptions Engine::attention() const {
  return options_of(impl_->plan.settings, impl_->plan.settings.beyond);
}

AttentionOptions Engine::attention_within_trained_length() const {
  return options_of(impl_->plan.settings, impl_->plan.settings.within);
}

std::string Engine::weight_type() const { return weights_name(impl_->config, impl_->plan); }

std::string Engine::kv_type() const { return name_of(impl_->plan.kv_type); }

std::string Engine::checkpoint_hash() const {
  const storage::Digest digest = checkpoint_digest(*impl_);
  return fmt::format("{:016x}{:016x}", digest.high, digest.low);
}

std::int64_t Engine::encoded_tiles() const {
  return impl_->encoder_cache ? impl_->encoder_cache->encoded_tiles() : 0;
}

std::vector<std::vector<float>> Engine::embed(std::span<const std::string> texts, bool queries) {
  if (!impl_->embedder) return {};
  const models::TextModel& model = *impl_->encoders->embedder;
  std::vector<models::EncoderInput> inputs;
  inputs.reserve(texts.size());
  for (const std::string& text : texts) inputs.push_back(queries ? model.query(text) : model.passage(text));
  const std::vector<float> values = impl_->embedder->encode(inputs);
  std::vector<std::vector<float>> vectors;
  for (auto at = values.begin(); at != values.end(); at += model.outputs())
    vectors.emplace_back(at, at + model.outputs());
  return vectors;
}

std::vector<float> Engine::rerank(std::string_view query, std::span<const std::string> passages) {
  if (!impl_->reranker) return {};
  std::vector<models::EncoderInput> pairs;
  pairs.reserve(passages.size());
  for (const std::string& passage : passages)
    pairs.push_back(impl_->encoders->reranker->pair(query, passage));
  return impl_->reranker->encode(pairs);
}

std::int64_t Engine::batch() const { return impl_->plan.batch; }

TierUse Engine::tier_use() const {
  const memory::TierStats& stats = impl_->executor.tier_stats();
  return {stats.ram_bytes,       stats.ram_capacity,    stats.disk_bytes,
          stats.disk_capacity,   stats.disk_read_bytes, stats.device_bytes,
          stats.device_capacity, stats.uploaded_bytes,  stats.hits,
          stats.misses,          stats.device_hits,     stats.device_misses};
}

}  // namespace longreach
