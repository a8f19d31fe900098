#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "engine/scheduler/engine_request.h"

// What a Service does with its encoders alone. Any thread may make a job, and read its result once the
// scheduler has finished it. The engine must outlive it.
namespace longreach {

// Embeds texts, or scores them for a query. One that is longer than the encoder's input is cut into windows.
class PoolingJob final : public EncoderJob {
 public:
  // With a query it reranks. Throws std::invalid_argument, or its ContextTooLong for a long query.
  PoolingJob(Engine& engine, const std::optional<std::string>& query, std::span<const std::string> texts,
             bool truncate);

  std::int64_t backlog() const override;
  void step() override;

  // A text gets the mean of its windows by their tokens, or the best of their scores.
  Embeddings embeddings() const;
  Relevance relevance() const;
  // Any thread may call it at any time.
  Progress progress() const { return {Stage::kIndex, {}, encoded_tokens_, tokens_}; }

 private:
  models::TextEncoder& encoder_;
  std::vector<models::EncoderInput> windows_;
  std::vector<std::size_t> owners_;  // The text of each.
  std::size_t texts_;
  std::int64_t tokens_ = 0;
  std::size_t encoded_ = 0;
  std::atomic<std::int64_t> encoded_tokens_ = 0;
  std::vector<std::vector<float>> pooled_;  // For each text.
  bool reranks_;
};

// Embeds the chunks of documents, as a search of them would.
class IndexJob final : public EncoderJob {
 public:
  explicit IndexJob(std::shared_ptr<Index> index);

  std::int64_t backlog() const override;
  void step() override;

  // Any thread may call it at any time.
  Progress progress() const { return {Stage::kIndex, {}, bytes_ - left_, bytes_}; }

 private:
  std::shared_ptr<Index> index_;
  std::int64_t bytes_;
  std::atomic<std::int64_t> left_;
};

}  // namespace longreach
