#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/engine.h"

// Speculative decoding. A draft is checked by picking each token as usual, and is kept as far as the picks
// agree with it. So it changes no pick, and only saves passes.
namespace longreach {

// What a draft costs, in passes of one row. Nothing is timed, so a run repeats on any device.
struct DraftCosts {
  double pass = 1;  // Without the draft.
  double row = 0;
  double rejection = 0;      // If any of it is wrong.
  std::int64_t answers = 1;  // That share the pass.
};

// For a context of `depth` tokens, in a pass that has `rows` already.
DraftCosts draft_costs(const Engine& engine, std::int64_t depth, std::int64_t answers, std::int64_t rows);

// How many tokens of a draft give the most tokens for the time. Each has its chance if those before it hold.
std::int64_t worth_checking(std::span<const double> chances, const DraftCosts& costs);

struct Draft {
  std::vector<Token> tokens;
  std::vector<double> chances;
};

// Drafts one answer by finding its last tokens earlier on, and copying what followed them. It learns how
// often that holds for this answer, also while no draft is checked.
class PromptLookup {
 public:
  // The prompt is `text` and then `suffix`, which must outlive it.
  PromptLookup(std::span<const Token> text, std::span<const Token> suffix);

  // Takes the next token of the answer.
  void push(Token token);
  Draft draft(std::int64_t most) const;

  std::span<const Token> answer() const { return std::span(written_).subspan(lead_); }
  std::vector<Token> end_of_prompt(std::size_t most) const;

 private:
  struct Match {
    std::size_t source = 0;
    std::size_t next = 0;  // The place of the token that follows it.
    std::int64_t length = 0;
    bool contested = false;  // Whether one as long goes on otherwise.
  };
  struct Tally {
    double held = 0;
    double tried = 0;
  };
  static constexpr std::size_t kKinds = 12;

  std::span<const Token> source(std::size_t index) const;
  Match find() const;
  static std::size_t kind_of(std::int64_t length, bool contested);
  double chance(std::size_t kind) const;

  std::array<std::span<const Token>, 2> prompt_;
  std::vector<Token> written_;  // The end of the prompt, and the answer.
  std::size_t lead_;
  Match match_;
  std::array<Tally, kKinds> tallies_{};
};

}  // namespace longreach
