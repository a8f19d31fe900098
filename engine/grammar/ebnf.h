#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Writes a grammar in XGrammar's EBNF.
namespace longreach::grammar {

// Text that may stand in a sequence.
using Expression = std::string;

// As the upper end of a count.
inline constexpr std::int64_t kUnbounded = 1'000'000'000;

struct Count {
  std::int64_t least = 0;
  std::int64_t most = kUnbounded;

  bool holds(std::int64_t number) const { return least <= number && number <= most; }
  bool operator==(const Count&) const = default;
};

inline const Expression kNothing = R"("")";

Expression literal(std::string_view text);
// Whether it has no control character but tabs and line breaks.
bool can_be_raw(std::string_view text);

// The body of a rule: one of the alternatives, and then `next`.
std::string one_then(std::span<const Expression> alternatives, const Expression& next);

// A grammar sees a token that is a marker as a control character, which no text that it allows may have. The
// marker of a space, which is Harmony's <|constrain|>, has one too.
char stand_in_for(char marker);
bool is_stand_in(char byte);
Expression marker_token(char marker);

// Each throws std::invalid_argument once the grammar is too large.
class Ebnf {
 public:
  // The name of a rule with this body, of which there is only one.
  Expression rule(const std::string& body);
  // For a rule that refers to itself.
  Expression declare();
  void define(const Expression& name, std::string_view body);

  // Nothing, if there is no alternative.
  std::optional<Expression> choice(std::span<const Expression> alternatives);
  Expression optional(const std::string& body);
  Expression repeat(const std::string& body, Count count);
  // Any number of the alternatives. With a limit, none starts after so many characters.
  Expression loop(std::span<const Expression> alternatives, std::optional<std::int64_t> characters = {});
  // Any text without a marker or one of these.
  Expression text_without(std::vector<std::string> excluded);

  // Counts work that writes no rule.
  void spend(std::int64_t cost);

  std::string finish(std::string_view root) &&;

 private:
  std::map<std::string, Expression> names_;  // By their bodies.
  std::string text_;
  std::int64_t rules_ = 0;
  std::int64_t cost_ = 0;
};

}  // namespace longreach::grammar
