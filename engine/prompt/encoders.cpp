#include "engine/prompt/encoders.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <thread>
#include <vector>

#include "engine/prompt/model_impl.h"
#include "models/error.h"

namespace longreach {

void load_encoders(EngineOptions& options, const Observer& observer) {
  if (options.encoders) return;
  const auto encoders = std::make_shared<Encoders>();
  std::vector<std::string> missing;
  const auto fetch = [&](std::optional<models::TextModel>& model, const std::optional<std::string>& name,
                         const char* usual, bool reranks) {
    if (name == kNoEncoder) return;
    try {
      model.emplace(name.value_or(usual), download_progress(observer));
    } catch (const models::ModelError&) {
      if (name) throw;
      missing.emplace_back(usual);
      return;
    }
    if (model->reranks() == reranks) return;
    throw models::ModelError(
        fmt::format("{} is {}.\nGive it as {}, or use {}.", name.value_or(usual),
                    reranks ? "an embedder, and no reranker" : "a reranker, and no embedder",
                    reranks ? "--embedder" : "--reranker", usual));
  };
  fetch(encoders->embedder, options.embedder, kDefaultEmbedder, false);
  fetch(encoders->reranker, options.reranker, kDefaultReranker, true);
  if (encoders->embedder) {
    constexpr int kMostThreads = 4;
    const int threads = options.threads.value_or(static_cast<int>(std::thread::hardware_concurrency()));
    encoders->classifier =
        std::make_unique<IntentClassifier>(*encoders->embedder, std::clamp(threads, 1, kMostThreads));
  }
  options.encoders = encoders;
  if (missing.empty()) return;
  observer.warn(
      fmt::format("cannot get {}, so the search finds less. It still has BM25 and attention.{}",
                  fmt::join(missing, " or "),
                  encoders->embedder ? "" : " A summary or a list has to be asked for with --whole."));
}

}  // namespace longreach
