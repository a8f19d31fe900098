#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "engine/request.h"

// Many requests on one engine: their answers decode together, and long prompts are read in between.
namespace longreach {

struct ServiceOptions {
  EngineOptions engine{.batch = 8};  // Its `kept_tokens`, `batch_tokens` and `shared` have no effect.
  // Of a prompt and its answer. By default it is what the disk has room for, up to 1M tokens.
  std::optional<std::int64_t> context_limit;
  // The defaults for a request's fields of these names.
  std::optional<std::int64_t> reread;
  std::int64_t max_tokens = 4096;
  std::int64_t queue = 64;  // The submissions that may wait, beyond the batch.
  bool keep = true;         // Whether prompts go into the store, through which requests share their pages.
  std::optional<std::int64_t> max_tiles;  // As in ReaderOptions, for an image that has no limit of its own.
  std::optional<bool> think;  // For a conversation that does not say. By default, the template decides.
};

class OutputQueue;

// The answers to one submission, for one thread to collect. When it goes, work on them stops within a page.
class Ticket {
 public:
  Ticket(std::shared_ptr<OutputQueue> queue, bool reasoning);
  Ticket(Ticket&&) noexcept = default;
  Ticket& operator=(Ticket&&) = delete;
  ~Ticket();

  // What has come since the last call, which may be nothing. Throws what a request failed with.
  std::vector<Update> wait(std::chrono::milliseconds patience);
  // Whether wait() has given every choice's finish.
  bool done() const;
  Usage usage() const;
  // About the RAM of what wait() has yet to give. The service waits for no reader, so it grows until then.
  std::int64_t held_bytes() const;
  // Whether the template has opened a block of reasoning, which the answers go on with.
  bool starts_reasoning() const { return reasoning_; }

 private:
  std::shared_ptr<OutputQueue> queue_;
  bool reasoning_;
};

// One thread calls work() and close(), and any may call the rest. The model must outlive it.
class Service {
 public:
  // Throws as an Engine does. The observer gets the progress of loading, and later warnings and notes.
  Service(const Model& model, const ServiceOptions& options, Observer observer = {});
  ~Service();

  // Tokenizes on the caller's thread. Throws QueueFull, ServiceClosed, and std::invalid_argument or its
  // ContextTooLong for a request that cannot be served.
  Ticket submit(std::vector<Request> requests);

  // These three wait while the thread that works does them, in steps between those of requests. They report
  // progress several times a second, and so can be cancelled. They throw as submit() does.
  //
  // The first two need an embedder and a reranker. They take up to 2,048 texts. One that is too long for
  // the encoder is cut into windows, and gets the mean of their embeddings or the best of their scores. With
  // `truncate` it loses its end instead.
  Embeddings embed(const std::vector<std::string>& texts, bool truncate, const Observer& observer = {});
  Relevance rerank(const std::string& query, const std::vector<std::string>& texts, bool truncate,
                   const Observer& observer = {});
  // Does ahead what the first request that names these would, and returns their tokens. The store gets their
  // embeddings, and not their text.
  std::int64_t index(std::vector<std::shared_ptr<const Document>> documents, const Observer& observer = {});

  // Erases those embeddings, but for any that a request with a cache_salt has left, and drops what it has in
  // memory of recent requests. It waits for no other thread.
  void forget(std::vector<std::shared_ptr<const Document>> documents);

  // The prompt of a request without images or documents, as submit() would make it.
  std::vector<Token> tokenize(const Request& request) const;

  // Does one step: a page of a prompt, a part of a search, or a token of every answer. If there is none, it
  // waits so long for a submission, and returns false. Only a failure of the device passes through.
  bool work(std::chrono::milliseconds patience);
  // Fails all that is unfinished with ServiceClosed. The pages that were read are saved.
  void close();

  ServiceStats stats() const;
  std::int64_t context_limit() const;
  // The tokens that a request rereads if it asks to, and names no number.
  std::int64_t usual_reread() const;
  // The checkpoint's, if it names one.
  std::optional<float> temperature() const;
  // The most that the store may take. 0 if it keeps nothing.
  std::int64_t store_bytes() const;
  // The names of the two encoders, if it has them.
  std::optional<std::string> embedder() const;
  std::optional<std::string> reranker() const;
  const Model& model() const;
  // For the thread that works.
  const Engine& engine() const;

  // Whether the model's template knows of blocks of reasoning.
  bool reasons() const;
  bool takes_tools() const;
  ToolForm tool_form() const;
  // Whether the source of its template has this word.
  bool template_mentions(std::string_view word) const;
  bool sees() const;
  // If it does not, the end of a sentence that starts "This model ".
  std::string why_text_alone() const;
  std::string_view bytes_of(Token token) const;
  bool is_control(Token token) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace longreach
