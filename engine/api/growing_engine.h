#pragma once

#include <memory>
#include <optional>

#include "engine/prompt/transcript.h"
#include "engine/retrieval/retriever.h"

namespace longreach {

// An engine with one long context, for a text whose length is not known beforehand. A plan is for a length,
// so when the text outgrows it the pools are planned anew, for about twice as much. The weights stay.
// The model must outlive it.
class GrowingEngine {
 public:
  GrowingEngine(const Model& model, EngineOptions options, bool keeps,
                std::optional<AttentionMode> attention);
  GrowingEngine(const GrowingEngine&) = delete;
  GrowingEngine& operator=(const GrowingEngine&) = delete;

  // Makes sure of an engine for the text, and for an answer of this length, and returns whether it has a
  // new plan, and so an empty context. If it throws, there may be none.
  bool reserve(const Transcript& transcript, Mode mode, std::int64_t scratch_tokens,
               const Observer& observer);
  // Frees the pools, or the weights too, unless so much more text fits in the RAM that the plan has left.
  void expect(std::int64_t text_bytes);

  // Loads the encoders, which the next reserve() plans for.
  const std::shared_ptr<const Encoders>& encoders(const Observer& observer);

  // These need an engine.
  explicit operator bool() const { return context_ != nullptr; }
  Engine& engine() const { return *engine_; }
  Context& context() const { return *context_; }
  Index& index() const { return *index_; }  // A new one is empty.

 private:
  void unload();
  // Takes the most growth that fits. Throws CapacityError if not even the text does.
  void plan(const Transcript& transcript, std::int64_t scratch_tokens, const Observer& observer);

  const Model& model_;
  std::optional<Runtime> runtime_;  // The caller's may go before an engine is made.
  EngineOptions options_;
  bool keeps_;
  std::optional<AttentionMode> attention_;
  Mode mode_ = Mode::kFull;  // That of the plan.
  std::int64_t callers_ram_bytes_;
  std::int64_t text_room_ = 0;
  std::int64_t scratch_room_ = 0;
  std::int64_t image_room_ = 0;  // For the copy of the images' files that is stored.
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Retriever> retriever_;
  std::unique_ptr<Index> index_;
  std::unique_ptr<Context> context_;
};

}  // namespace longreach
