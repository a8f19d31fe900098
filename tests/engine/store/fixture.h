#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "engine/executor/engine_impl.h"
#include "tests/engine/tiny_model.h"

namespace longreach::test {

using Logits = std::vector<float>;

// A fresh engine that keeps one text, as a new process would.
class Session {
 public:
  Session(const Model& model, EngineOptions options, std::span<const Token> tokens, bool keeps = true)
      : engine(model, with_kept(std::move(options), keeps ? std::ssize(tokens) : 0),
               std::ssize(tokens) + 100),
        context(engine),
        cached(context.keep(tokens, {}, observer)) {}

  // The heat of a question, its logits, and those of a few tokens more.
  Logits answer() const { return answer_on(context, observer); }

  static Logits answer_on(const Context& text, const Observer& observer = {}) {
    const std::vector<Token> question = random_tokens(20, 99);
    Context context(text);
    Logits all = context.search(question, std::vector<float>(question.size(), 1), observer);
    for (const Token& token : std::span(question).first(6))
      std::ranges::copy(context.extend({&token, 1}, observer), std::back_inserter(all));
    return all;
  }

  static EngineOptions with_kept(EngineOptions options, std::int64_t tokens) {
    options.kept_tokens = tokens;
    return options;
  }

  std::vector<std::string> warnings;
  std::int64_t computed = 0;  // Pages and tails, repairs included.
  Observer observer{.progress =
                        [this](const Progress& progress) {
                          const bool ingest =
                              progress.stage == Stage::kIngest && progress.done < progress.total;
                          computed += ingest || progress.stage == Stage::kRepair ? 1 : 0;
                        },
                    .warn = [this](std::string_view warning) { warnings.emplace_back(warning); }};
  Engine engine;
  Context context;
  std::int64_t cached;
};

class StoreFixture : public testing::Test {
 protected:
  static constexpr std::int64_t kPages = 7;
  static constexpr std::int64_t kWhole = kPages * kernels::kPageTokens;

  Session start() const { return {*model, options, tokens}; }
  Logits undisturbed() const { return Session(*model, options, tokens, false).answer(); }
  Store store() const {
    return {options.store, [](std::string_view warning) { ADD_FAILURE() << warning; }};
  }

  TinyModel model;
  EngineOptions options = model.options();
  std::vector<Token> tokens = random_tokens(kWhole + 50);
};

}  // namespace longreach::test
