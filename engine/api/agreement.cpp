#include "engine/agreement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <ranges>
#include <stdexcept>

#include "engine/api/generate.h"
#include "engine/executor/engine_impl.h"
#include "engine/log_softmax.h"
#include "engine/prompt/answer_form.h"

namespace longreach {
namespace {

constexpr std::int64_t kSampledPages = 8;
constexpr std::size_t kLikeliest = 32;
// Measuring the mass costs as much as dense attention, so it is done for so many answers and for one page.
constexpr std::size_t kWeighedAnswers = 16;

// Takes the logits that follow `token` tokens of an answer, and gives the token to go on with, if any.
using OnAnswer =
    std::function<std::optional<Token>(std::size_t answer, std::size_t token, std::span<const float>)>;

// One pass through a text and its questions.
class Replay {
 public:
  Replay(Engine& engine, const Corpus& corpus, std::span<const std::string> questions,
         std::optional<AttentionMode> mode, const Observer& observer)
      : engine_(engine),
        text_(corpus.impl()),
        questions_(questions),
        observer_(observer),
        context_(engine, mode) {
    if (text_.image_load.tokens > 0)
      throw std::invalid_argument("Agreement is measured on text, without images.");
    require_tokens(engine.impl().config, text_.encoding.tokens);
    std::int64_t longest = corpus.tokens();
    for (const std::string& question : questions)
      longest = std::max(longest, corpus.tokens() + corpus.question_tokens(question) + answer_limit());
    if (const std::int64_t trained = *engine.attention().trained_length; longest > trained) {
      throw std::invalid_argument(
          fmt::format("The text, a question and its answer take {} tokens, and dense attention ends at the "
                      "trained length of "
                      "{}.\nGive a shorter text, or a model with a longer context.",
                      longest, trained));
    }
  }

  std::int64_t answer_limit() const { return std::min(text_.options.sampling.max_tokens, kLongestAnswer); }

  // Evenly spaced, from the middle to the last that a token follows.
  std::vector<std::int64_t> sampled_pages() const {
    const std::int64_t end = (text_.tokens() - 1) / kTokensPerPage;
    const std::int64_t count = std::min(kSampledPages, end - end / 2);
    std::vector<std::int64_t> pages;
    pages.reserve(count);
    for (std::int64_t i = 1; i <= count; ++i) pages.push_back(end / 2 + i * (end - end / 2) / count - 1);
    return pages;
  }

  // Ingests the text, and calls visit(next token, logits) for each token of the sampled pages.
  void read(const std::function<void(Token, std::span<const float>)>& visit, AttentionMass* mass) {
    const std::span<const Token> tokens = text_.encoding.tokens;
    context_.revise(tokens, text_.input(), std::nullopt, observer_);
    const std::vector<std::int64_t> pages = sampled_pages();
    for (const std::int64_t page : pages) {
      read_to(page * kTokensPerPage);
      Context branch(context_);
      for (std::int64_t next = branch.size() + 1; branch.size() < (page + 1) * kTokensPerPage;) {
        const std::int64_t count = branch.chunk_limit();
        const Context::Chunk chunk{&branch, tokens.subspan(branch.size(), count), count,
                                   [&](std::span<const float> logits) { visit(tokens[next++], logits); }};
        Context::forward({&chunk, 1}, quiet_, page == pages.back() ? mass : nullptr);
        branch.commit(count);
      }
    }
    read_to(text_.tokens());
    context_.save(observer_);
    observer_.progress({Stage::kIngest, {}, text_.tokens(), text_.tokens()});
  }

  // After that, decodes the answers, a batch at a time.
  void answer(const OnAnswer& visit, AttentionMass* mass) {
    for (std::size_t asked = 0; asked < questions_.size();) {
      const bool weighed = asked < kWeighedAnswers;
      const std::size_t end = weighed ? std::min(kWeighedAnswers, questions_.size()) : questions_.size();
      std::list<Open> open;
      for (; asked < end && std::ssize(open) < engine_.batch(); ++asked) {
        Open& one = open.emplace_back(context_, asked);
        one.next =
            visit(asked, 0, one.context.extend(text_.encode_question(questions_[asked]).tokens, observer_));
      }
      for (std::size_t token = 1;; ++token) {
        open.remove_if([](const Open& one) { return !one.next; });
        if (open.empty()) break;
        std::vector<Context::Chunk> chunks;
        for (Open& one : open) {
          chunks.push_back({&one.context, {&*one.next, 1}, 1, [&](std::span<const float> logits) {
                              one.context.commit(1);
                              one.next = visit(one.answer, token, logits);
                            }});
        }
        Context::forward(chunks, observer_, weighed ? mass : nullptr);
      }
    }
  }

 private:
  struct Open {
    Open(const Context& text, std::size_t index) : context(text), answer(index) {}

    Context context;
    std::size_t answer;
    std::optional<Token> next;
  };

  void read_to(std::int64_t end) {
    while (context_.size() < end) {
      observer_.progress({Stage::kIngest, {}, context_.size(), text_.tokens()});
      context_.read_page(text_.encoding.tokens, quiet_);
    }
  }

  Engine& engine_;
  const Transcript& text_;
  std::span<const std::string> questions_;
  const Observer& observer_;
  const Observer quiet_{.warn = observer_.warn};
  Context context_;
};

Token likeliest_token(std::span<const float> logits) {
  return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
}

Prediction prediction_of(Token next, std::span<const float> logits) {
  const LogSoftmax odds(logits);
  Prediction prediction{next, static_cast<float>(odds[next]),
                        std::vector<Token>(std::min(kLikeliest, logits.size()))};
  std::ranges::partial_sort_copy(
      std::views::iota(Token{0}, static_cast<Token>(logits.size())), prediction.likeliest,
      [&](Token a, Token b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
  for (const Token token : prediction.likeliest)
    prediction.log_probabilities.push_back(static_cast<float>(odds[token]));
  return prediction;
}

// Returns whether the two agree on the likeliest token.
bool add_token(const Prediction& dense, std::span<const float> logits, Divergence& sums) {
  constexpr double kLeastRest = 1e-6;  // Less is lost in the rounding of the others.
  const LogSoftmax own(logits);
  double dense_rest = 1;
  double own_rest = 1;
  for (std::size_t i = 0; i < dense.likeliest.size(); ++i) {
    const double log_probability = dense.log_probabilities[i];
    sums.kl += std::exp(log_probability) * (log_probability - own[dense.likeliest[i]]);
    dense_rest -= std::exp(log_probability);
    own_rest -= std::exp(own[dense.likeliest[i]]);
  }
  if (dense_rest > kLeastRest) sums.kl += dense_rest * std::log(dense_rest / std::max(own_rest, kLeastRest));
  sums.surprise -= own[dense.next];
  sums.dense_surprise -= dense.log_probability;
  const bool agree = likeliest_token(logits) == dense.likeliest.front();
  sums.agreed += agree ? 1 : 0;
  ++sums.tokens;
  return agree;
}

void require_fitting(const DenseTrace& dense, const Replay& replay, std::size_t questions,
                     std::int64_t vocabulary) {
  const auto is_token = [&](Token token) { return 0 <= token && token < vocabulary; };
  const auto is_sound = [&](const Prediction& one) {
    return is_token(one.next) && !one.likeliest.empty() && std::ranges::all_of(one.likeliest, is_token) &&
           one.likeliest.size() == one.log_probabilities.size();
  };
  const auto is_answer = [&](const std::vector<Prediction>& answer) {
    return !answer.empty() && std::ssize(answer) <= replay.answer_limit() &&
           std::ranges::all_of(answer, is_sound);
  };
  if (dense.text.size() != replay.sampled_pages().size() * kTokensPerPage ||
      !std::ranges::all_of(dense.text, is_sound) || dense.answers.size() != questions ||
      !std::ranges::all_of(dense.answers, is_answer))
    throw std::invalid_argument("Dense attention's predictions are not of this text and these questions.");
}

}  // namespace

std::uint64_t trace_identity(const Engine& engine, const Corpus& corpus,
                             std::span<const std::string> questions) {
  const models::DecoderConfig& config = engine.impl().config;
  const Transcript& text = corpus.impl();
  storage::Hasher hasher;
  hasher.add(checkpoint_digest(engine.impl())).add_bytes(models::fingerprint_of(config).bytes());
  hasher.add(config.output_scale, text.options.sampling.max_tokens);
  hasher.add_bytes(std::as_bytes(std::span(text.encoding.tokens)));
  for (const std::string& question : questions) {
    const std::vector<Token> tokens = text.encode_question(question).tokens;
    hasher.add_bytes(std::as_bytes(std::span(tokens)));
  }
  return hasher.digest().low;
}

std::int64_t attended_tokens(const Engine& engine, const Corpus& corpus) {
  const std::int64_t page = corpus.tokens() / kTokensPerPage;
  const Reach reach = reach_of(engine.impl().plan.settings, page, Purpose::kScratch);
  if (!reach.prunes()) return corpus.tokens();
  return (page + 1) * kTokensPerPage - (reach.far_blocks() - reach.far_taken) * kTokensPerBlock;
}

DenseTrace trace_dense(Engine& engine, const Corpus& corpus, std::span<const std::string> questions,
                       const Observer& observer) {
  Replay replay(engine, corpus, questions, AttentionMode::kDense, observer);
  DenseTrace dense;
  replay.read(
      [&](Token next, std::span<const float> logits) { dense.text.push_back(prediction_of(next, logits)); },
      nullptr);
  dense.answers.resize(questions.size());
  replay.answer(
      [&](std::size_t answer, std::size_t /*token*/, std::span<const float> logits) -> std::optional<Token> {
        const Token next = likeliest_token(logits);
        dense.answers[answer].push_back(prediction_of(next, logits));
        const bool ends = std::ranges::count(answer_form_of(engine.impl().model).stop_tokens, next) > 0 ||
                          std::ssize(dense.answers[answer]) == replay.answer_limit();
        return ends ? std::nullopt : std::optional(next);
      },
      nullptr);
  return dense;
}

Agreement compare_with(const DenseTrace& dense, Engine& engine, const Corpus& corpus,
                       std::span<const std::string> questions, const Observer& observer) {
  Replay replay(engine, corpus, questions, std::nullopt, observer);
  require_fitting(dense, replay, questions.size(), engine.impl().config.vocabulary);
  Agreement agreement;
  replay.read(
      [&](Token /*next*/, std::span<const float> logits) {
        add_token(dense.text[agreement.text.tokens], logits, agreement.text);
      },
      &agreement.text.mass);
  std::vector<bool> same(questions.size(), true);
  replay.answer(
      [&](std::size_t answer, std::size_t token, std::span<const float> logits) {
        const std::vector<Prediction>& expected = dense.answers[answer];
        if (!add_token(expected[token], logits, agreement.answers)) same[answer] = false;
        return token + 1 < expected.size() ? std::optional(expected[token].next) : std::nullopt;
      },
      &agreement.answers.mass);
  agreement.same_answers = std::count(same.begin(), same.end(), true);
  return agreement;
}

}  // namespace longreach
