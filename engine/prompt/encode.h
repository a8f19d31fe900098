#pragma once

#include "engine/model_parts.h"

namespace longreach {

// As Tokenizer::encode, with each picture's mark turned into the model's markup and the picture's rows. All
// the tokens of a picture start where its mark does. `earlier` counts the pictures of the prompt before these
// segments.
models::Encoding encode_prompt(const Model::Parts& model, std::span<const models::Segment> segments,
                               std::int64_t earlier = 0);

// The most tokens that a picture takes.
std::int64_t picture_tokens(const Model::Parts& model, const Picture& picture);

}  // namespace longreach
