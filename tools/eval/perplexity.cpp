#include "tools/eval/perplexity.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "engine/context.h"
#include "engine/log_softmax.h"
#include "tools/eval/dice.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/sample_text.h"

namespace longreach::tools {
namespace {

// The sum of -log p over every token but the first.
double surprise(Context context, std::span<const Token> text, const Observer& observer) {
  double sum = 0;
  std::int64_t next = 1;
  context.predict(text.first(text.size() - 1), [&](std::span<const float> logits) {
    observer.progress({Stage::kIngest, {}, next, std::ssize(text)});
    // The decoder has not yet seen the last token, and so has not checked it.
    if (text[next] >= std::ssize(logits))
      throw std::runtime_error("The tokenizer has tokens that the model lacks.");
    sum -= LogSoftmax(logits)[text[next++]];
  });
  return sum;
}

}  // namespace

void run_perplexity(const EvalCommand& command, Console& console) {
  const std::string prose = read_sample_text(command.data_file, command.engine.ram_bytes, console);
  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  const std::vector<Token> tokens = model.tokenize(prose);
  const std::int64_t longest = std::ranges::max(command.lengths);
  // A repeated text would be predicted from its first copy.
  if (std::ranges::min(command.lengths) < 2 || longest > std::ssize(tokens))
    throw std::invalid_argument(
        fmt::format("--length must be from 2 to the {} tokens of the text.", tokens.size()));
  Engine engine(model, command.engine, longest, meter.observer());
  announce_device(console, engine);
  if (const std::int64_t trained = *engine.attention().trained_length; longest > trained)
    console.warn(fmt::format("Past the trained length of {} tokens, dense attention folds its positions too.",
                             trained));

  const std::int64_t texts = command.limit.value_or(4);
  for (const std::int64_t length : command.lengths) {
    Dice dice(command.seed);
    double own = 0;
    double dense = 0;
    for (std::int64_t i = 0; i < texts; ++i) {
      const auto text = std::span(tokens).subspan(dice.below(std::ssize(tokens) - length + 1), length);
      own += surprise(Context(engine), text, meter.observer(&engine));
      dense += surprise(Context(engine, AttentionMode::kDense), text, meter.observer(&engine));
    }
    const auto predicted = static_cast<double>(texts * (length - 1));
    own = std::exp(own / predicted);
    dense = std::exp(dense / predicted);
    console.clear_status();
    print(command.json
              ? Json::object({{"task", std::string(kPerplexityTask)},
                              {"length", length},
                              {"texts", texts},
                              {"perplexity", own},
                              {"dense", dense}})
                    .line()
              : fmt::format(
                    "At {} tokens, perplexity is {:.3f}, against {:.3f} with dense attention: {:+.2f}%\n",
                    length, own, dense, 100 * (own / dense - 1)));
  }
}

}  // namespace longreach::tools
