#pragma once

#include <span>
#include <string_view>

#include "engine/retrieval/retriever.h"
#include "engine/retrieval/text_index.h"

namespace longreach {

struct JudgedAnswer {
  std::string_view question;
  std::string_view answer;
  std::span<const float> log_probabilities;  // Of the likeliest token at each step.
  float best_logit = 0;                      // The reranker's, of any candidate.
  bool small_reader = false;
};

// Which of the passages of `text` an answer rests on, and how likely it is to be right. There must be one. Of
// equals, it is the last.
Verdict judge(const TextIndex& index, std::string_view text, std::span<const Passage> passages,
              const JudgedAnswer& judged);

}  // namespace longreach
