#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/executor/engine_impl.h"
#include "engine/prompt/prompt.h"
#include "engine/prompt/text_cache.h"
#include "engine/retrieval/chunks.h"

namespace longreach {

// The hash of a word's stem, or of two neighbouring characters in a script without spaces.
using Term = std::uint32_t;

// Both give each once, in order, as the second takes them.
std::vector<Term> distinct_terms(std::string_view text);
std::vector<Term> without(std::span<const Term> terms, std::span<const Term> others);

// The chunks of a prompt, with an inverted index and an embedding of each. The embeddings are stored, a
// segment at a time and by its content. The rest is quick to make again. The engine and the prompt must
// outlive it.
class TextIndex {
 public:
  // Only indexes with the same salt share anything. `terms` is for the segments' chunks and terms. `rows` is
  // for the embeddings that are not stored: of the turns that each request of a chat brings again, and of
  // named documents where there is no store.
  TextIndex(Engine::Impl& engine, const Prompt& prompt, std::string salt, CacheAccess terms = {},
            TextCache* rows = nullptr);

  // The stored_rows() of an index of that prompt, without the work of making one.
  static std::vector<storage::RowsShape> stored_rows_of(Engine::Impl& engine, const Prompt& prompt,
                                                        std::string salt);

  // These are as in Index.
  void update(std::int64_t unchanged_bytes);
  std::vector<storage::RowsShape> stored_rows() const;
  std::int64_t unembedded_bytes() const;
  void embed_some();

  // In the order of the text.
  std::span<const Chunk> chunks() const { return chunks_; }
  // As the encoders read it, under its heading.
  std::string text_of(std::size_t chunk) const { return text_of(chunks_[chunk]); }

  // How many chunks have it.
  std::int64_t count(Term term) const;
  float idf(Term term) const;
  // Each gives a score for each chunk. The first is 0 without a shared term. The second is 1 plus the cosine,
  // or 0 without an embedding.
  std::vector<float> bm25(std::span<const Term> terms) const;
  std::vector<float> similarities(std::span<const float> embedding) const;

 private:
  struct Posting {
    Term term = 0;
    std::uint16_t chunk = 0;  // Within the segment.
    std::uint16_t uses = 0;
  };

  struct Segment {
    Extent extent;
    Extent last_heading;
    std::size_t first_chunk = 0;
    std::size_t chunks = 0;
    bool lasts = false;  // Whether it is worth storing. A turn is not, nor the end of a growing file.
    storage::ImageId id = 0;
    std::vector<Posting> postings;  // In the order of their terms.
    std::vector<std::int8_t> rows;  // For each of its first chunks, codes and then their scale.
  };

  // What a segment's text gives without the embedder.
  struct Analysis {
    Extent last_heading;
    std::vector<Chunk> chunks;
    std::vector<std::uint16_t> lengths;
    std::vector<Posting> postings;
  };

  std::string text_of(const Chunk& chunk) const;
  Analysis analyze(Extent extent, Extent heading) const;
  void add_segment(Extent extent, Extent heading, bool lasts);
  std::size_t row_bytes() const;
  std::size_t embedded(const Segment& segment) const { return segment.rows.size() / row_bytes(); }
  storage::RowsShape shape_of(const Segment& segment) const;

  Engine::Impl& engine_;
  const Prompt& prompt_;
  const std::string salt_;
  CacheAccess recent_terms_;
  TextCache* recent_rows_;
  bool has_terms_ = true;
  std::vector<Segment> segments_;
  std::vector<Chunk> chunks_;
  std::vector<std::uint16_t> lengths_;  // Of each chunk, in terms.
  std::size_t embedded_segments_ = 0;   // The first so many have all their rows.
};

// Some terms, each with its IDF in an index.
class WeightedTerms {
 public:
  WeightedTerms(const TextIndex& index, std::vector<Term> terms);

  // By IDF, how much of them a text has.
  float share_in(std::string_view text) const;

 private:
  std::vector<Term> terms_;
  std::vector<float> weights_;
};

}  // namespace longreach
