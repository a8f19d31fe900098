#pragma once

#include "engine/forward.h"

namespace longreach {

// As forward(). If it meets damaged pages, they are computed again from their tokens, to the same bytes, and
// it starts over. Throws storage::DamageError for a page that has no tokens or that is damaged once more.
kernels::ConstMatrix forward_repairing(Engine::Parts& engine, const AttentionSettings& settings,
                                       Sequence& sequence, const Chunk& chunk, const Observer& observer);

// Says that the store is being repaired, unless this engine has said so before.
void warn_of_damage(Engine::Parts& engine, const Observer& observer);

}  // namespace longreach
