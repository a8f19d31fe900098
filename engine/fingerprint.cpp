#include "engine/fingerprint.h"

namespace longreach {
namespace {

// Each rank's pages depend on how all the others compute.
storage::Hasher hash_of_ranks(const Engine::Parts& engine) {
  storage::Hasher hasher;
  hasher.add(kArithmeticVersion);
  for (const ranks::Member& member : engine.team.members()) hasher.add(member.arithmetic).add(member.weights);
  return hasher;
}

}  // namespace

storage::Digest checkpoint_digest(const Engine::Parts& engine) {
  storage::Digest digest = engine.team.members().front().weights;
  for (const ranks::Member& member : engine.team.members().subspan(1))
    digest = storage::Hasher().add(digest).add(member.weights).digest();
  return digest;
}

// Each struct is taken apart by a binding, so that a new field stops the build until it is hashed, or not.
storage::Digest fingerprint(const Engine::Parts& engine, const AttentionSettings& settings) {
  storage::Hasher hasher = hash_of_ranks(engine);
  hasher.add(engine.plan.weight_type, engine.plan.kv_type);

  // Only questions and answers heed the last two.
  const auto& [mode, sinks, window, budget, dense_until, trained_length, selection, selection_life] =
      settings;
  hasher.add(mode, sinks, window, budget, dense_until, trained_length);

  const auto& [vocabulary, width, config_length, norm_epsilon, stored_type, layers, embedding_tensor,
               final_norm_tensor, head_tensor, stop_tokens, sampling, quantization, vision, other_prefixes,
               own_head_tensor] = engine.config;
  if (vision) hasher.add(tower_fingerprint(engine));
  hasher.add(vocabulary, width, norm_epsilon);
  if (quantization && quantization->fits_int4) hasher.add("own codes");
  for (const auto& [heads, mlp_width, rope_frequencies, rope_scale, sliding_window, tensors] : layers) {
    const auto& [query_heads, kv_heads, dim] = heads;
    hasher.add(query_heads, kv_heads, dim, mlp_width).add_bytes(std::as_bytes(std::span(rope_frequencies)));
    // What Llama lacks is hashed only where it is used, so that a new feature keeps other models' pages.
    if (rope_scale != 1) hasher.add("rope scale").add(rope_scale);
    if (sliding_window) hasher.add("sliding window").add(*sliding_window);
    if (!tensors.query_norm.empty()) hasher.add("head norms");
    if (!tensors.grouped_query_key_value.empty()) hasher.add("grouped by KV head");
  }
  return hasher.digest();
}

// Sizes, the split, and which tensors there are, show in the hashes of the weights. The tiling is the
// picture's own.
storage::Digest tower_fingerprint(const Engine::Parts& engine) {
  const models::VisionConfig& vision = *engine.config.vision;
  storage::Hasher hasher = hash_of_ranks(engine);
  hasher.add(tower_shape(engine.config, engine.plan.weight_type).type);
  if (!vision.layers.empty() && !vision.layers.front().query_norm.weight.empty()) hasher.add("head norms");
  hasher.add(vision.heads, vision.norm_epsilon, vision.activation, vision.projector.cell,
             vision.projector.by_columns, vision.tiling.filter);
  for (const auto& colours : {vision.tiling.mean, vision.tiling.deviation})
    hasher.add_bytes(std::as_bytes(std::span(colours)));
  return hasher.digest();
}

}  // namespace longreach
