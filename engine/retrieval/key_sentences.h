#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/retrieval/passages.h"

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

// The best first. Each is scored with its chunk, since by itself it may not say whom it is about. A chunk of
// code, a table or a log may be a single one. Without a reranker, `terms` score them.
std::vector<KeySentence> rank_sentences(Engine& engine, std::string_view text,
                                        std::vector<ScoredChunk> chunks, std::string_view question,
                                        const WeightedTerms& terms);

// The first `count` that lie in documents and fit in `budget` tokens, with the best last.
std::string quote_sentences(const Prompt& prompt, std::span<const KeySentence> sentences, std::size_t count,
                            std::int64_t budget);

// As many of the first as hold most of the odds. Then come any sentences of `passages` that have terms which
// those lack, as the second of two facts does.
std::vector<KeySentence> keep_sentences(std::string_view text, std::span<const KeySentence> ranked,
                                        std::span<const Passage> passages, const WeightedTerms& terms);

// Passages of the first that fit in `budget` tokens with their headings. The best is last.
std::vector<Passage> join_sentences(const Prompt& prompt, const HeadingTokens& span_heading,
                                    std::span<const KeySentence> sentences, std::int64_t budget);

}  // namespace longreach
