#pragma once

#include <cstdint>

#include "engine/engine_parts.h"

namespace longreach {

// Raise it whenever the same weights, settings and tokens would give a page other bytes: after a change to a
// kernel, to a rule of attention, or to the layout of a block, a sketch or a page. Stored pages are then
// computed again. A test holds it against the bytes of a known page.
inline constexpr std::int64_t kArithmeticVersion = 2;

// Of the weights, as the ranks have read them.
storage::Digest checkpoint_digest(const Engine::Parts& engine);

// A hash of all that shapes a page, but for its tokens and the pages before it.
storage::Digest fingerprint(const Engine::Parts& engine, const AttentionSettings& settings);

// The same for the rows that its vision tower makes of a picture.
storage::Digest tower_fingerprint(const Engine::Parts& engine);

}  // namespace longreach
