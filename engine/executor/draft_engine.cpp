#include "engine/executor/draft_engine.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/prompt/model_impl.h"

namespace longreach {
namespace {

// Beyond this, its attention would take much of the time that it saves.
constexpr std::int64_t kDraftContext = 4096;

// The sizes of a family may differ in a few control tokens, and a wrong draft costs only time.
void require_same_tokenizer(const Model::Impl& draft, const Model::Impl& target) {
  const std::int64_t size = std::min(draft.tokenizer.size(), target.tokenizer.size());
  std::int64_t different = 0;
  for (Token token = 0; token < size; ++token)
    different += draft.tokenizer.bytes(token) != target.tokenizer.bytes(token) ? 1 : 0;
  if (100 * different <= size) return;
  throw std::invalid_argument(
      fmt::format("{} cannot draft for {}, since their tokenizers differ.\nGive a smaller model of the same "
                  "family as --draft-model.",
                  draft.files.name(), target.files.name()));
}

EngineOptions drafting_options(const Model& draft, const Model& target, const EngineOptions& options) {
  if (options.cluster != nullptr)
    throw std::invalid_argument("A draft model cannot run under mpirun. Leave out --draft-model.");
  require_same_tokenizer(draft.impl(), target.impl());
  return {.instruction_set = options.instruction_set,
          .threads = options.threads,
          .ram_bytes = options.ram_bytes,
          .disk_bytes = options.disk_bytes,
          .store = options.store,
          .attention = {.mode = AttentionMode::kDense},
          .device = options.device,
          .gpu = options.gpu,
          .ranks = options.ranks,
          .runtime = options.runtime,
          .speculate = false};
}

}  // namespace

DraftEngine::DraftEngine(const Model& target, const EngineOptions& options, const Observer& observer)
    : runtime_(options.runtime != nullptr ? *options.runtime : Runtime()),
      model_(options.draft_model.value_or(""), observer),
      tokens_(std::min(kDraftContext, model_.impl().config.trained_length)),
      engine_(model_, beside(drafting_options(model_, target, options)), tokens_, observer) {}

EngineOptions DraftEngine::beside(EngineOptions options) {
  options.runtime = &runtime_;
  return options;
}

}  // namespace longreach
