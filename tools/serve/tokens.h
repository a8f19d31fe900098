#pragma once

#include "tools/serve/completions.h"

namespace longreach::tools {

// /tokenize and /detokenize, as in vLLM. Any thread may use it, and what it refers to must outlive it.
struct TokenRoutes {
  void tokenize(InHand& in_hand) const;
  void detokenize(InHand& in_hand) const;

  static Json tokenize_schema();
  static Json detokenize_schema();

  const Completions& completions;
};

}  // namespace longreach::tools
