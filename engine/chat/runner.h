#pragma once

#include <memory>
#include <optional>

#include "engine/answer/answerer.h"

namespace longreach {

// An engine with one long context, for a text whose length is not known beforehand. A plan is for a length,
// so when the text outgrows it the engine is made anew, for about twice as much. The model must outlive it.
class Runner {
 public:
  Runner(const Model& model, EngineOptions options, bool keeps, std::optional<AttentionMode> mode);

  // Makes sure of an engine for the text, and for an answer of this length, and returns whether it is a new
  // one, whose context is empty. If it throws, there may be none.
  bool reserve(const Transcript& transcript, std::int64_t scratch_tokens, const Observer& observer);
  // Gives up the engine, unless so much more text fits in the RAM that its plan has left for that.
  void expect(std::int64_t text_bytes);

  // These need an engine.
  explicit operator bool() const { return parts_ != nullptr; }
  Engine& engine() const { return parts_->engine; }
  Context& context() const { return parts_->context; }
  const Answerer& answerer() const { return parts_->answerer; }

 private:
  struct Parts {
    Parts(const Model& model, const EngineOptions& options, std::int64_t tokens,
          std::optional<AttentionMode> mode, const Observer& observer)
        : engine(model, options, tokens, observer),
          context(engine, mode),
          answerer(engine, model.parts(), mode) {}

    Engine engine;
    Context context;
    Answerer answerer;
  };

  const Model& model_;
  EngineOptions options_;
  bool keeps_;
  std::optional<AttentionMode> mode_;
  std::int64_t callers_ram_bytes_;
  std::int64_t text_room_ = 0;
  std::int64_t scratch_room_ = 0;
  std::int64_t image_room_ = 0;  // For the copy of the images' files that is stored.
  std::unique_ptr<Parts> parts_;
};

}  // namespace longreach
