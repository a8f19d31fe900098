#include "engine/retrieval/text_index.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "engine/prompt/words.h"

namespace longreach {
namespace {

// Raise it with any change to chunks, or to how they are embedded.
constexpr int kIndexVersion = 2;
// About 4,000 tokens, which take an embedder as long as a page takes a small decoder.
constexpr std::size_t kChunksPerStep = 48;
// BM25's usual constants.
constexpr float kSaturation = 1.2F;
constexpr float kLengthWeight = 0.75F;
constexpr float kLargestCode = 127;

Term term_of(std::string_view spelling) { return static_cast<Term>(storage::digest_of(spelling).low); }

std::vector<Term> sorted_terms(std::string_view text) {
  thread_local Stemmer stemmer;
  std::vector<Term> terms;
  for_each_word(text, [&, last = Extent{-1, -1}](Extent word) mutable {
    terms.push_back(term_of(stemmer.term_of(word.of(text))));
    if (last.end == word.begin) terms.push_back(term_of(Extent{last.begin, word.end}.of(text)));
    last = word;
  });
  std::ranges::sort(terms);
  return terms;
}

}  // namespace

std::vector<Term> distinct_terms(std::string_view text) {
  std::vector<Term> terms = sorted_terms(text);
  terms.erase(std::ranges::unique(terms).begin(), terms.end());
  return terms;
}

std::vector<Term> without(std::span<const Term> terms, std::span<const Term> others) {
  std::vector<Term> rest;
  std::ranges::set_difference(terms, others, std::back_inserter(rest));
  return rest;
}

TextIndex::TextIndex(Engine::Impl& engine, const Prompt& prompt, std::string salt, CacheAccess terms,
                     TextCache* rows)
    : engine_(engine), prompt_(prompt), salt_(std::move(salt)), recent_terms_(terms), recent_rows_(rows) {}

std::vector<storage::RowsShape> TextIndex::stored_rows_of(Engine::Impl& engine, const Prompt& prompt,
                                                          std::string salt) {
  TextIndex index(engine, prompt, std::move(salt));
  index.has_terms_ = false;
  index.update(0);
  return index.stored_rows();
}

std::size_t TextIndex::row_bytes() const { return engine_.encoders->embedder->outputs() + sizeof(float); }

std::string TextIndex::text_of(const Chunk& chunk) const {
  std::string text(chunk.heading.of(prompt_.text));
  return text.append(text.empty() ? "" : "\n").append(chunk.extent.of(prompt_.text));
}

TextIndex::Analysis TextIndex::analyze(Extent extent, Extent heading) const {
  Analysis made{.last_heading = heading};
  made.chunks = cut_chunks(prompt_.text, extent, made.last_heading);
  for (std::size_t chunk = 0; chunk < made.chunks.size(); ++chunk) {
    const std::vector<Term> terms =
        has_terms_ ? sorted_terms(text_of(made.chunks[chunk])) : std::vector<Term>();
    made.lengths.push_back(static_cast<std::uint16_t>(terms.size()));
    for (std::size_t i = 0; i < terms.size(); ++i) {
      if (i == 0 || terms[i] != terms[i - 1])
        made.postings.push_back({terms[i], static_cast<std::uint16_t>(chunk)});
      ++made.postings.back().uses;
    }
  }
  std::ranges::stable_sort(made.postings, {}, &Posting::term);
  made.postings.shrink_to_fit();
  return made;
}

void TextIndex::add_segment(Extent extent, Extent heading, bool lasts) {
  const storage::Digest content =
      storage::Hasher().add(salt_).add(heading.of(prompt_.text)).add(extent.of(prompt_.text)).digest();
  // Its chunks say where they lie in the prompt.
  const storage::Digest key = storage::Hasher().add(content).add(extent.begin, heading.begin).digest();
  Analysis own = recent_terms_.get<Analysis>(
      key, [&] { return analyze(extent, heading); },
      [](const Analysis& made) {
        return std::span(made.chunks).size_bytes() + std::span(made.lengths).size_bytes() +
               std::span(made.postings).size_bytes();
      });
  segments_.push_back({.extent = extent,
                       .last_heading = own.last_heading,
                       .first_chunk = chunks_.size(),
                       .chunks = own.chunks.size(),
                       .lasts = lasts,
                       .id = content.low,
                       .postings = std::move(own.postings)});
  chunks_.insert(chunks_.end(), own.chunks.begin(), own.chunks.end());
  lengths_.insert(lengths_.end(), own.lengths.begin(), own.lengths.end());
}

void TextIndex::update(std::int64_t unchanged_bytes) {
  // A segment stands if it is unchanged, and if its span still ends where it did or goes well past it.
  const auto stands = [&](const Segment& segment) {
    if (segment.extent.end > unchanged_bytes) return false;
    const Extent span = prompt_.extents[first_ending_after(prompt_.extents, segment.extent.begin)];
    return segment.extent.end == end_of_segment(prompt_.text, {segment.extent.begin, span.end});
  };
  Segment cut;
  while (!segments_.empty() && !stands(segments_.back())) {
    cut = std::move(segments_.back());
    segments_.pop_back();
  }
  const std::size_t kept = segments_.size();
  const std::size_t kept_chunks = kept == 0 ? 0 : segments_.back().first_chunk + segments_.back().chunks;
  const std::vector<Chunk> old(chunks_.begin() + static_cast<std::ptrdiff_t>(kept_chunks), chunks_.end());
  chunks_.resize(kept_chunks);
  lengths_.resize(kept_chunks);
  embedded_segments_ = std::min(embedded_segments_, kept);

  const std::int64_t done = kept == 0 ? 0 : segments_.back().extent.end;
  for (std::size_t i = first_ending_after(prompt_.extents, done); i < prompt_.extents.size(); ++i) {
    const Span& span = prompt_.spans[i];
    const Extent whole = prompt_.extents[i];
    for (std::int64_t begin = std::max(whole.begin, done); begin < whole.end && !span.picture;) {
      const std::int64_t end = end_of_segment(prompt_.text, {begin, whole.end});
      add_segment({begin, end}, begin > whole.begin ? segments_.back().last_heading : Extent(),
                  span.kind != Span::Kind::kTurn && (span.kind != Span::Kind::kFollow || end < whole.end));
      begin = end;
    }
  }

  // The end of a growing file keeps the rows of its unchanged chunks.
  if (cut.rows.empty() || kept == segments_.size()) return;
  std::size_t same = 0;
  while (same < std::min(embedded(cut), segments_[kept].chunks - 1) &&
         old[same].extent.end <= unchanged_bytes && old[same].extent == chunks_[kept_chunks + same].extent)
    ++same;
  cut.rows.resize(same * row_bytes());
  segments_[kept].rows = std::move(cut.rows);
}

storage::RowsShape TextIndex::shape_of(const Segment& segment) const {
  storage::Hasher variant;
  variant.add(kIndexVersion, kArithmeticVersion).add(engine_.encoders->embedder->identity());
  variant.add(engine_.executor.infos().front().arithmetic);
  return {{segment.id, variant.digest().low}, 1, static_cast<std::int64_t>(segment.chunks * row_bytes())};
}

std::vector<storage::RowsShape> TextIndex::stored_rows() const {
  std::vector<storage::RowsShape> shapes;
  for (const Segment& segment : segments_) {
    if (engine_.embedder && segment.lasts) shapes.push_back(shape_of(segment));
  }
  return shapes;
}

std::int64_t TextIndex::unembedded_bytes() const {
  if (!engine_.embedder || embedded_segments_ == segments_.size()) return 0;
  const Segment& next = segments_[embedded_segments_];
  const std::int64_t done =
      next.rows.empty() ? next.extent.begin : chunks_[next.first_chunk + embedded(next)].extent.begin;
  return segments_.back().extent.end - done;
}

void TextIndex::embed_some() {
  const storage::Folder* store = engine_.plan.keeps ? &engine_.executor.workers().folder() : nullptr;
  for (; embedded_segments_ < segments_.size(); ++embedded_segments_) {
    Segment& segment = segments_[embedded_segments_];
    std::vector<std::int8_t> stored(store != nullptr && segment.lasts ? segment.chunks * row_bytes() : 0);
    if (segment.chunks == 0) continue;
    if (auto known = recent_rows_ != nullptr ? recent_rows_->find<std::vector<std::int8_t>>({segment.id})
                                             : std::nullopt) {
      segment.rows = *std::move(known);
      continue;
    }
    if (stored.empty() || !read_tile(*store, shape_of(segment), 0, std::as_writable_bytes(std::span(stored))))
      break;
    segment.rows = std::move(stored);
  }
  if (embedded_segments_ == segments_.size()) return;

  Segment& segment = segments_[embedded_segments_];
  std::vector<models::EncoderInput> inputs;
  for (std::size_t i = embedded(segment); i < segment.chunks && inputs.size() < kChunksPerStep; ++i)
    inputs.push_back(engine_.encoders->embedder->passage(text_of(segment.first_chunk + i)));
  const std::vector<float> vectors = engine_.embedder->encode(inputs);
  const std::size_t size = row_bytes() - sizeof(float);
  segment.rows.reserve(segment.chunks * row_bytes());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::span vector = std::span(vectors).subspan(i * size, size);
    const auto [least, most] = std::ranges::minmax(vector);
    const float scale = std::max({-least, most, 1e-9F}) / kLargestCode;
    for (const float value : vector)
      segment.rows.push_back(static_cast<std::int8_t>(std::lround(value / scale)));
    segment.rows.resize(segment.rows.size() + sizeof scale);
    std::memcpy(&segment.rows[segment.rows.size() - sizeof scale], &scale, sizeof scale);
  }
  if (embedded(segment) < segment.chunks) return;
  ++embedded_segments_;
  const bool homeless = store == nullptr && prompt_.span_at(segment.extent.begin).document;
  if (recent_rows_ != nullptr && (!segment.lasts || homeless))
    recent_rows_->add({segment.id}, segment.rows, segment.rows.size());
  if (store != nullptr && segment.lasts)
    write_tile(*store, shape_of(segment), 0, std::as_bytes(std::span(segment.rows)));
}

std::int64_t TextIndex::count(Term term) const {
  std::int64_t having = 0;
  for (const Segment& segment : segments_)
    having += std::ssize(std::ranges::equal_range(segment.postings, term, {}, &Posting::term));
  return having;
}

float TextIndex::idf(Term term) const {
  const auto having = static_cast<float>(count(term));
  return std::log(1 + (static_cast<float>(chunks_.size()) - having + 0.5F) / (having + 0.5F));
}

std::vector<float> TextIndex::bm25(std::span<const Term> terms) const {
  std::vector<float> scores(chunks_.size());
  const auto mean_length = static_cast<float>(std::reduce(lengths_.begin(), lengths_.end(), 1.0) /
                                              static_cast<double>(scores.size() + 1));
  for (const Term term : terms) {
    const float weight = idf(term) * (kSaturation + 1);
    for (const Segment& segment : segments_) {
      for (const Posting& posting : std::ranges::equal_range(segment.postings, term, {}, &Posting::term)) {
        const std::size_t chunk = segment.first_chunk + posting.chunk;
        const auto uses = static_cast<float>(posting.uses);
        const float length =
            1 - kLengthWeight + kLengthWeight * static_cast<float>(lengths_[chunk]) / mean_length;
        scores[chunk] += weight * uses / (uses + kSaturation * length);
      }
    }
  }
  return scores;
}

std::vector<float> TextIndex::similarities(std::span<const float> embedding) const {
  constexpr float kQueryScale = 1 << 14;  // Of a unit vector's values, in 16 bits.
  constexpr std::size_t kRun = 32;        // The compiler makes vector code of a loop of known length.
  std::vector<std::int16_t> query(embedding.size());
  std::ranges::transform(embedding, query.begin(), [](float value) {
    return static_cast<std::int16_t>(std::lround(value * kQueryScale));
  });
  std::vector<float> scores(chunks_.size());
  for (const Segment& segment : segments_) {
    for (std::size_t i = 0; i < embedded(segment); ++i) {
      const std::int8_t* codes = &segment.rows[i * row_bytes()];
      std::int32_t sum = 0;
      std::size_t at = 0;
      for (; at + kRun <= query.size(); at += kRun) {
        for (std::size_t k = 0; k < kRun; ++k) sum += query[at + k] * codes[at + k];
      }
      for (; at < query.size(); ++at) sum += query[at] * codes[at];
      float scale = 0;
      std::memcpy(&scale, codes + query.size(), sizeof scale);
      scores[segment.first_chunk + i] = 1 + static_cast<float>(sum) * scale / kQueryScale;
    }
  }
  return scores;
}

WeightedTerms::WeightedTerms(const TextIndex& index, std::vector<Term> terms) : terms_(std::move(terms)) {
  for (const Term term : terms_) weights_.push_back(index.idf(term));
}

float WeightedTerms::share_in(std::string_view text) const {
  const std::vector<Term> present = distinct_terms(text);
  float found = 0;
  for (std::size_t i = 0; i < terms_.size(); ++i)
    found += std::ranges::binary_search(present, terms_[i]) ? weights_[i] : 0;
  return terms_.empty() ? 0 : found / std::reduce(weights_.begin(), weights_.end());
}

}  // namespace longreach
