#include "engine/retrieval/support.h"

#include <algorithm>
#include <numeric>

#include "engine/retrieval/ranking.h"

namespace longreach {
namespace {

// A logistic regression, fitted to answers on the tuning questions of docs/accuracy.md.
constexpr double kBias = -0.25;
constexpr double kSmallReaderBias = 0.8;  // It is less sure of its words, even of right ones.
constexpr double kPerLogit = 0.12;
constexpr double kPerLogProbability = 7;
constexpr double kPerGrounding = 2.7;
constexpr double kLeastSupport = 0.3;

}  // namespace

Verdict judge(const TextIndex& index, std::string_view text, std::span<const Passage> passages,
              const JudgedAnswer& judged) {
  const auto& [question, answer, log_probabilities, best_logit, small_reader] = judged;
  const WeightedTerms asked(index, distinct_terms(question));
  const WeightedTerms added(index, without(distinct_terms(answer), distinct_terms(question)));
  // An answer is grounded where one sentence has both the question's terms and those that the answer adds.
  constexpr float kAddedAlone = 0.1F;
  float grounding = 0;
  float most = 0;
  std::size_t used = passages.size() - 1;
  for (std::size_t i = 0; i < passages.size(); ++i) {
    for_each_statement(text, passages[i].extent, [&](Extent sentence) {
      const float of_answer = added.share_in(sentence.of(text));
      const float both = of_answer * asked.share_in(sentence.of(text));
      grounding = std::max(grounding, both);
      if (both + kAddedAlone * of_answer >= most) used = i;
      most = std::max(most, both + kAddedAlone * of_answer);
    });
  }
  const double mean = std::reduce(log_probabilities.begin(), log_probabilities.end(), 0.0) /
                      static_cast<double>(std::max<std::size_t>(log_probabilities.size(), 1));
  const double support = sigmoid((small_reader ? kSmallReaderBias : kBias) + kPerLogit * best_logit +
                                 kPerLogProbability * mean + kPerGrounding * grounding);
  return {support, support < kLeastSupport, used};
}

}  // namespace longreach
