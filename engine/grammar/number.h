#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/grammar/ebnf.h"

// The numbers that bounds and a step allow.
namespace longreach::grammar {

// Each is a decimal without an exponent.
struct NumberRange {
  struct Bound {
    std::string value;
    bool exclusive = false;
  };

  bool integer = false;
  std::vector<Bound> lower;
  std::vector<Bound> upper;
  std::optional<std::string> step;  // Above 0.
};

// Whether write_number() can keep to such a step.
bool is_supported_step(const std::string& step);

// They have up to 19 digits before the point and 18 after it, so that no model writes digits for ever.
// Nothing, if the range has none of those.
std::optional<Expression> write_number(Ebnf& ebnf, const NumberRange& range);

}  // namespace longreach::grammar
