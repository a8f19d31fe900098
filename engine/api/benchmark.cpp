#include "engine/benchmark.h"

#include <algorithm>

#include "engine/executor/engine_impl.h"
#include "engine/plan/plan.h"

namespace longreach {

std::optional<Roofline> measure_roofline(Engine& engine) {
  const executor::WorkerGroup& workers = engine.impl().executor.workers();
  if (workers.plan().ranks.size() > 1) return std::nullopt;
  // The weights themselves, which need no more memory, and which the caches help just as they help decoding.
  const std::optional<kernels::PeakRates> rates = workers.first_device().measure_peaks(
      workers.first_weights().first(workers.plan().ranks.front().weights_bytes));
  if (!rates) return std::nullopt;
  return Roofline{rates->bytes, rates->int8_products};
}

std::int64_t decode_bytes(const Engine& engine, std::int64_t depth) {
  const Engine::Impl& impl = engine.impl();
  const Job job{
      .config = &impl.config, .tokens = depth + 1, .device = &impl.executor.workers().first_device()};
  return traffic_of(job, impl.plan).computed;
}

double ingest_products(const Engine& engine, std::int64_t depth, std::int64_t count) {
  const Engine::Impl& impl = engine.impl();
  const models::DecoderConfig& config = impl.config;
  double products = 0;
  for (std::int64_t position = depth; position < depth + count; ++position) {
    const Reach reach = reach_of(impl.plan.settings, position / kernels::kPageTokens, Purpose::kIngest);
    const std::int64_t keys = position + 1 - (reach.far_blocks() - reach.far_taken) * kernels::kBlockTokens;
    // Ingest ends with the keys and values of the last layer that has any.
    const models::LayerConfig& last = config.layers[config.last_storing_layer()];
    for (const models::LayerConfig& layer : std::span(config.layers.data(), &last)) {
      const std::int64_t seen = std::min(keys, layer.attention.sliding_window.value_or(keys));
      products += static_cast<double>(2 * seen * layer.attention.heads.query_width() +
                                      layer.products(config.hidden_size));
    }
    products += static_cast<double>(
        config.hidden_size * (last.attention.heads.query_width() + 2 * last.attention.heads.kv_width()));
  }
  return products;
}

std::uint64_t stable_hash(std::span<const std::string> texts, std::uint64_t seed,
                          std::optional<std::int64_t> index) {
  storage::Hasher hasher(seed);
  for (const std::string& text : texts) hasher.add(text);
  if (index) hasher.add(*index);
  return hasher.digest().low;
}

}  // namespace longreach
