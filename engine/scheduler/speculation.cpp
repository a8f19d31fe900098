#include "engine/scheduler/speculation.h"

#include <algorithm>

#include "engine/executor/engine_impl.h"

namespace longreach {
namespace {

// Of a long text, only the end is looked through. The passages that were found in the rest follow it.
constexpr std::size_t kLookupTokens = 32 << 10;
// A match of this length is followed until it fails, with no look for a better one.
constexpr std::int64_t kSureLength = 12;

// How often the next token held, by the length of the match: 1, 2, 3, up to 5, up to 11, and more. The second
// six are for contested ones. They are rounded from 16 answers of Granite 3.3 2B, of four kinds.
constexpr std::array kUsualChances{0.36, 0.6, 0.78, 0.8, 0.87, 0.91, 0.08, 0.16, 0.25, 0.25, 0.4, 0.4};
// The usual chance counts as so many tries.
constexpr double kPriorTries = 6;
// An answer passes from quoting to its own words, so old tries fade.
constexpr double kTallyDecay = 0.95;

}  // namespace

DraftCosts draft_costs(const Engine& engine, std::int64_t depth, std::int64_t answers, std::int64_t rows) {
  constexpr double kProductRow = 0.1;
  constexpr double kExpertRow = 0.3;     // It reads experts of its own.
  constexpr double kAttentionRow = 0.2;  // At the longest context that is attended whole.
  constexpr double kSelectingRow = 0.2;
  const Engine::Impl& own = engine.impl();
  const auto dense = static_cast<double>(std::max<std::int64_t>(own.plan.settings.dense_until, 1));
  const auto tokens = static_cast<double>(depth);
  const double row = kProductRow + (own.config.expert_share() < 1 ? kExpertRow : 0) +
                     kAttentionRow * std::min(tokens / (8 << 10), 1.0) + (tokens > dense ? kSelectingRow : 0);
  return {.pass = 1 + kProductRow * static_cast<double>(rows - 1),
          .row = row,
          .rejection = own.config.has_state() ? 1.0 : 0.0,
          .answers = answers};
}

std::int64_t worth_checking(std::span<const double> chances, const DraftCosts& costs) {
  auto tokens = static_cast<double>(costs.answers);
  double best = tokens / costs.pass;
  double holds = 1;
  std::int64_t worth = 0;
  for (std::int64_t count = 1; count <= std::ssize(chances); ++count) {
    tokens += holds *= chances[count - 1];
    const double rate =
        tokens / (costs.pass + costs.row * static_cast<double>(count) + costs.rejection * (1 - holds));
    if (rate > best) std::tie(best, worth) = std::pair(rate, count);
  }
  return worth;
}

PromptLookup::PromptLookup(std::span<const Token> text, std::span<const Token> suffix)
    : prompt_{text.last(std::min(text.size(), kLookupTokens)),
              suffix.last(std::min(suffix.size(), kLookupTokens))},
      lead_(std::min<std::size_t>(suffix.size(), kSureLength)) {
  written_.assign(suffix.end() - static_cast<std::ptrdiff_t>(lead_), suffix.end());
}

std::span<const Token> PromptLookup::source(std::size_t index) const {
  return index < prompt_.size() ? prompt_[index] : written_;
}

std::vector<Token> PromptLookup::end_of_prompt(std::size_t most) const {
  const std::span<const Token> last = prompt_[1].last(std::min(most, prompt_[1].size()));
  const std::span<const Token> first = prompt_[0].last(std::min(most - last.size(), prompt_[0].size()));
  std::vector<Token> tokens(first.begin(), first.end());
  tokens.insert(tokens.end(), last.begin(), last.end());
  return tokens;
}

// The longest, and of those the latest.
PromptLookup::Match PromptLookup::find() const {
  Match best;
  for (std::size_t index = 0; index <= prompt_.size(); ++index) {
    const std::span<const Token> tokens = source(index);
    for (std::size_t next = 1; next < tokens.size(); ++next) {
      if (tokens[next - 1] != written_.back()) continue;
      const auto most =
          static_cast<std::int64_t>(std::min<std::size_t>({next, written_.size(), kSureLength}));
      std::int64_t length = 1;
      while (length < most && tokens[next - 1 - length] == written_[written_.size() - 1 - length]) ++length;
      if (length < best.length) continue;
      best = {index, next, length,
              length == best.length && (best.contested || tokens[next] != source(best.source)[best.next])};
    }
  }
  return best;
}

std::size_t PromptLookup::kind_of(std::int64_t length, bool contested) {
  const std::int64_t step = length <= 3 ? length - 1 : length <= 5 ? 3 : length < kSureLength ? 4 : 5;
  return step + (contested ? kKinds / 2 : 0);
}

double PromptLookup::chance(std::size_t kind) const {
  static_assert(kUsualChances.size() == kKinds);
  return (tallies_[kind].held + kPriorTries * kUsualChances[kind]) / (tallies_[kind].tried + kPriorTries);
}

void PromptLookup::push(Token token) {
  const bool held = match_.length > 0 && source(match_.source)[match_.next] == token;
  if (match_.length > 0) {
    Tally& tally = tallies_[kind_of(match_.length, match_.contested)];
    tally = {kTallyDecay * tally.held + (held ? 1 : 0), kTallyDecay * tally.tried + 1};
  }
  written_.push_back(token);
  const bool goes_on = held && match_.length >= kSureLength && match_.next + 1 < source(match_.source).size();
  match_ = goes_on ? Match{match_.source, match_.next + 1, match_.length + 1} : find();
}

Draft PromptLookup::draft(std::int64_t most) const {
  Draft draft;
  const std::span<const Token> rest = source(match_.source).subspan(match_.next);
  for (std::int64_t i = 0; match_.length > 0 && i < most; ++i) {
    // A repeat runs on into its own draft.
    if (i >= std::ssize(rest) && match_.source < prompt_.size()) break;
    const Token token = rest[i % std::ssize(rest)];
    if (token < 0) break;  // A row of an image.
    draft.tokens.push_back(token);
    draft.chances.push_back(chance(kind_of(match_.length + i, i == 0 && match_.contested)));
  }
  return draft;
}

}  // namespace longreach
