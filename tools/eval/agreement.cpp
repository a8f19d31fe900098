#include "tools/eval/agreement.h"

#include <fmt/core.h>

#include <cmath>
#include <stdexcept>

#include "tools/eval/question_set.h"
#include "tools/eval/reference_file.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::int64_t kDefaultQuestions = 50;
constexpr std::int64_t kDefaultAnswerTokens = 64;
constexpr std::int64_t kAnswersAtOnce = 16;
// A prediction takes under a KiB in the reference's file, and three while that is read.
constexpr std::int64_t kMostTracedTokens = 200'000;
constexpr std::int64_t kTracedTextTokens = 2048;
constexpr std::int64_t kRamPerTracedToken = 3 << 10;

double mean_of(double sum, std::int64_t count) { return sum / static_cast<double>(count); }

// For each layer and KV head.
Json shares_of(const AttentionMass& mass, double HeadMass::*share) {
  std::vector<Json> layers;
  for (const std::vector<HeadMass>& layer : mass.heads) {
    std::vector<Json> heads;
    heads.reserve(layer.size());
    for (const HeadMass& head : layer)
      heads.emplace_back(std::round(1e4 * mean_of(head.*share, mass.tokens)) / 1e4);
    layers.push_back(Json::array(heads));
  }
  return Json::array(layers);
}

std::string mean_share(const AttentionMass& mass, double HeadMass::*share) {
  double sum = 0;
  std::int64_t heads = 0;
  for (const std::vector<HeadMass>& layer : mass.heads) {
    for (const HeadMass& head : layer) sum += head.*share;
    heads += std::ssize(layer);
  }
  return heads == 0 ? "" : fmt::format("{:.1f}%", 100 * mean_of(sum, heads * mass.tokens));
}

Json json_of(const Divergence& sums) {
  return Json::object({{"tokens", sums.tokens},
                       {"top1", 100 * mean_of(static_cast<double>(sums.agreed), sums.tokens)},
                       {"kl", mean_of(sums.kl, sums.tokens)},
                       {"perplexity", std::exp(mean_of(sums.surprise, sums.tokens))},
                       {"dense", std::exp(mean_of(sums.dense_surprise, sums.tokens))},
                       {"near_mass", shares_of(sums.mass, &HeadMass::near)},
                       {"attended_mass", shares_of(sums.mass, &HeadMass::attended)}});
}

std::string row_of(std::string_view name, const Divergence& sums) {
  if (sums.tokens == 0) return "";
  return fmt::format("| {} | {} | {:.1f}% | {:.4f} | {:+.2f}% | {} | {} |\n", name, format_count(sums.tokens),
                     100 * mean_of(static_cast<double>(sums.agreed), sums.tokens),
                     mean_of(sums.kl, sums.tokens),
                     100 * std::expm1(mean_of(sums.surprise - sums.dense_surprise, sums.tokens)),
                     mean_share(sums.mass, &HeadMass::near), mean_share(sums.mass, &HeadMass::attended));
}

}  // namespace

void run_agreement(const EvalCommand& command, Console& console) {
  if (!command.data_file)
    throw std::invalid_argument("Give --task agreement a set of questions, as --data NAME.jsonl.");
  const QuestionSet set = read_question_set(*command.data_file, command.limit.value_or(kDefaultQuestions));
  std::vector<std::string> questions;
  questions.reserve(set.probes.size());
  for (const Probe& probe : set.probes) questions.push_back(probe.question);
  ReferenceFile file(command.reference);

  ReaderOptions reader = command.reader;
  reader.mode = Mode::kFull;
  reader.reread = 0;
  reader.focus = false;
  reader.whole = false;
  if (reader.sampling.max_tokens == 0) reader.sampling.max_tokens = kDefaultAnswerTokens;
  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  Corpus corpus(model, {{kAgreementTask, set.text}}, reader);
  EngineOptions options = command.engine;
  options.kept_tokens = command.keep ? corpus.tokens() : 0;
  const std::int64_t traced = std::ssize(questions) * std::min(reader.sampling.max_tokens, kLongestAnswer);
  if (traced > kMostTracedTokens)
    throw std::invalid_argument(fmt::format(
        "The answers may take {} tokens in all, and the limit is {}.\nLower --limit or --max-tokens.", traced,
        kMostTracedTokens));
  options.later_ram_bytes += (traced + kTracedTextTokens) * kRamPerTracedToken;
  const std::int64_t planned = corpus.plan_questions(questions, kAnswersAtOnce, options, meter.observer());
  Engine engine(model, options, planned, meter.observer());
  announce_device(console, engine);

  const std::string identity = fmt::format("{:016x}", trace_identity(engine, corpus, questions));
  const std::int64_t attended = attended_tokens(engine, corpus);
  if (attended == corpus.tokens())
    console.warn(
        "These options attend to all of this text. To prune, lower --dense-until, --window or --budget.");
  if (!file.holds(identity)) {
    console.note("Dense attention goes first.");
    file.set({identity, engine.weight_type(), engine.kv_type(),
              trace_dense(engine, corpus, questions, meter.observer(&engine))});
  }
  const Reference& reference = file.get();
  const Agreement found = compare_with(reference.trace, engine, corpus, questions, meter.observer(&engine));
  console.clear_status();
  if (command.json) {
    return print(Json::object({{"task", kAgreementTask},
                               {"length", corpus.tokens()},
                               {"attended", attended},
                               {"dense_weights", reference.weights},
                               {"dense_kv", reference.kv},
                               {"asked", std::int64_t{std::ssize(questions)}},
                               {"same_answers", found.same_answers},
                               {"text", json_of(found.text)},
                               {"answers", json_of(found.answers)}})
                     .line());
  }
  print(fmt::format(
      "Attending to {} of {} tokens, against dense attention with {} weights and {} KV. {} of {} answers are "
      "the "
      "same.\n\n| On | Tokens | Top-1 agreement | KL | Perplexity | Mass near | Mass attended |\n"
      "|---|---:|---:|---:|---:|---:|---:|\n{}{}",
      format_count(attended), format_count(corpus.tokens()), printable_line(reference.weights),
      printable_line(reference.kv), found.same_answers, questions.size(), row_of("The text", found.text),
      row_of("Answers", found.answers)));
}

}  // namespace longreach::tools
