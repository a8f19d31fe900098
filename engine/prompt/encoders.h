#pragma once

#include <memory>
#include <optional>

#include "engine/prompt/intent.h"
#include "models/families/text_model.h"

namespace longreach {

// The checkpoints of the embedder and the reranker, either of which may be missing. An Engine loads their
// weights on rank 0.
struct Encoders {
  std::optional<models::TextModel> embedder;
  std::optional<models::TextModel> reranker;
  std::unique_ptr<const IntentClassifier> classifier;  // Set with the embedder.
};

inline const IntentClassifier* classifier_of(const std::shared_ptr<const Encoders>& encoders) {
  return encoders ? encoders->classifier.get() : nullptr;
}

}  // namespace longreach
