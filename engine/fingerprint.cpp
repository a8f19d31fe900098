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

// The settings are taken apart by a binding, so that a new field stops the build until it is hashed, or not.
storage::Digest fingerprint(const Engine::Parts& engine, const AttentionSettings& settings) {
  storage::Hasher hasher = hash_of_ranks(engine);
  hasher.add(engine.plan.weight_type, engine.plan.kv_type);

  // Only questions and answers heed the last two.
  const auto& [mode, sinks, window, budget, dense_until, trained_length, selection, selection_life] =
      settings;
  hasher.add(mode, sinks, window, budget, dense_until, trained_length);

  if (engine.config.vision) hasher.add(tower_fingerprint(engine));
  hasher.add_bytes(models::fingerprint_of(engine.config).bytes());
  return hasher.digest();
}

storage::Digest tower_fingerprint(const Engine::Parts& engine) {
  storage::Hasher hasher = hash_of_ranks(engine);
  hasher.add(tower_shape(engine.config, engine.plan.weight_type).type);
  hasher.add_bytes(models::fingerprint_of(*engine.config.vision).bytes());
  return hasher.digest();
}

}  // namespace longreach
