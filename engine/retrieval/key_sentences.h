#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/prompt/query.h"
#include "engine/retrieval/text_index.h"

// The sentences of the passages that most likely hold the answer.
namespace longreach {

struct ScoredChunk {
  Chunk chunk;
  float logit = 0;
};

struct KeySentence {
  Extent extent;
  Extent heading;
  float share = 0;  // Of the odds of them all.
};

// The best first. Each is scored with its chunk, since by itself it may not say whom it is about. In code, a
// table or a log, a line counts as a sentence. Without a reranker, `terms` score them.
std::vector<KeySentence> rank_sentences(Engine& engine, std::string_view text,
                                        std::vector<ScoredChunk> chunks, std::string_view question,
                                        const WeightedTerms& terms);

// The first `count` that lie in documents and fit in `budget` tokens, with the best last.
std::string quote_sentences(const Prompt& prompt, std::span<const KeySentence> sentences, std::size_t count,
                            std::int64_t budget);

// Passages of as many as hold most of the odds, with the best last. They take `budget` tokens at most.
std::vector<Passage> condense(const Prompt& prompt, std::span<const KeySentence> sentences,
                              std::int64_t budget);

}  // namespace longreach
