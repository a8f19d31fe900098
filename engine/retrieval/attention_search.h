#pragma once

#include <vector>

#include "engine/retrieval/retrieval_heads.h"
#include "engine/retrieval/retriever.h"

namespace longreach {

// How much more the retrieval heads attend to each block of `text` for the question than for the template
// around it, as a squared probability. The sinks' block gets 0, and the last page is left out.
std::vector<float> question_attention(RetrievalHeads& heads, const Context& text, const Question& question,
                                      const Observer& observer);

// Finds the hits of a focus by that alone, and so needs neither the question's words nor an encoder.
class AttentionSearch final : public Search {
 public:
  AttentionSearch(RetrievalHeads& heads, const Context& text, const Prompt& prompt, const Query& query,
                  const Observer& observer);

  Next next() const override { return Next::kDone; }
  void scan() override {}
  void advance(const Observer& /*observer*/) override {}
  Context::Chunk chunk() override { return {}; }
  const Findings& findings() const override { return findings_; }
  Verdict check(std::string_view /*answer*/, std::span<const float> /*log_probabilities*/) const override {
    return {};
  }

 private:
  Findings findings_;
};

}  // namespace longreach
