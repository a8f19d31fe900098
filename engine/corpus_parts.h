#pragma once

#include "engine/prompt/transcript.h"

namespace longreach {

struct Corpus::Parts : Transcript {
  using Transcript::Transcript;
};

}  // namespace longreach
