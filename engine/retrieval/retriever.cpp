#include "engine/retrieval/retriever.h"

#include <algorithm>
#include <utility>

#include "engine/retrieval/attention_search.h"
#include "engine/retrieval/hybrid_search.h"

namespace longreach {
namespace {

class HybridIndex final : public Index {
 public:
  HybridIndex(Engine& engine, ImageIndex& images, RetrievalHeads& heads, TextIndex text, const Prompt& prompt)
      : engine_(engine), images_(images), heads_(heads), prompt_(prompt), text_(std::move(text)) {}

  void update(std::int64_t unchanged_bytes) override { text_.update(unchanged_bytes); }
  std::vector<storage::RowsShape> stored_rows(std::int64_t prefilled) const override {
    std::vector<storage::RowsShape> rows = text_.stored_rows();
    if (prefilled >= kLeastAttendedTokens) rows.push_back(heads_.shape());
    return rows;
  }
  std::int64_t unembedded_bytes() const override { return text_.unembedded_bytes(); }
  void embed_some() override { text_.embed_some(); }

  std::unique_ptr<Search> search(const Query& query, const Retrieval& retrieval, const Context& text,
                                 const Observer& observer) override {
    if (retrieval.by_attention)
      return std::make_unique<AttentionSearch>(heads_, text, prompt_, query, observer);
    return std::make_unique<HybridSearch>(
        HybridSearch::Dependencies{engine_, text_, images_, heads_, prompt_, query}, retrieval, text,
        observer);
  }

 private:
  Engine& engine_;
  ImageIndex& images_;
  RetrievalHeads& heads_;
  const Prompt& prompt_;
  TextIndex text_;
};

class HybridRetriever final : public Retriever {
 public:
  explicit HybridRetriever(Engine& engine) : engine_(engine), images_(engine.impl()), heads_(engine) {}

  std::unique_ptr<Index> make_index(const Prompt& prompt, std::string salt, CacheAccess recent) override {
    // Only a server's prompts have a salt, and come again.
    TextCache* rows = salt.empty() ? nullptr : &recent_rows_;
    return std::make_unique<HybridIndex>(
        engine_, images_, heads_, TextIndex(engine_.impl(), prompt, std::move(salt), recent, rows), prompt);
  }

  std::vector<storage::RowsShape> stored_rows(const Prompt& prompt, std::string salt) const override {
    return TextIndex::stored_rows_of(engine_.impl(), prompt, std::move(salt));
  }

 private:
  Engine& engine_;
  ImageIndex images_;
  RetrievalHeads heads_;
  TextCache recent_rows_{kRecentRowsBytes};
};

}  // namespace

void keep_without_pages(Context& context, Input input, const Observer& observer) try {
  context.revise({}, std::move(input), std::nullopt, observer);
} catch (const storage::StoreError& error) {
  if (!error.unwritable()) throw;
  observer.warn(std::string("the index is not stored: ") + error.what());
}

void embed_all(Index& index, const Observer& observer) {
  for (const std::int64_t total = index.unembedded_bytes(); index.unembedded_bytes() > 0;) {
    index.embed_some();
    observer.progress({Stage::kIndex, {}, total - index.unembedded_bytes(), total});
  }
}

std::unique_ptr<Retriever> make_retriever(Engine& engine) {
  return std::make_unique<HybridRetriever>(engine);
}

std::int64_t reread_budget(const models::DecoderConfig& config, std::optional<std::int64_t> asked,
                           std::optional<std::int64_t> trained_length) {
  // A larger model can tell more passages apart, and is run where they cost little.
  const std::int64_t usual = config.hidden_size <= 2048 ? 640 : kLargestDefaultReread;
  return asked.value_or(trained_length ? std::clamp(*trained_length / 2, kLeastReread, usual) : usual);
}

bool is_small_reader(const models::DecoderConfig& config) { return config.hidden_size < 1024; }

std::int64_t retrieval_tokens(const models::DecoderConfig& config, std::int64_t reread,
                              std::int64_t text_tokens, const ImageLoad& images, std::int64_t framing) {
  // Breaks, the quote and words that are cut anew add to the passages, but not as much again.
  return std::max(2 * std::min(reread, text_tokens) + picture_scratch_tokens(config, images) + framing,
                  search_tokens(text_tokens));
}

std::int64_t search_tokens(std::int64_t text_tokens) {
  return text_tokens >= kLeastAttendedTokens ? kHeadTrialTokens : 0;
}

}  // namespace longreach
