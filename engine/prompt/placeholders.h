#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/prompt/model_impl.h"
#include "engine/text.h"

// In the text of a prompt, a picture is a placeholder, which passes through templates as any text does. It
// starts with a secret of this process, and none ever leaves it, so no user's text can hold one.
namespace longreach {

struct Placeholder {
  Extent extent;
  std::int64_t first_row = 0;  // Of the picture, in the image registry.
  std::int64_t rows = 0;
};

std::string placeholder_of(const Picture& picture);

std::vector<Placeholder> find_placeholders(std::string_view text);

// Whether the text is a placeholder, or starts with one.
bool is_picture(std::string_view text);

// The rows of all its pictures.
std::int64_t picture_rows(std::string_view text);

// With an object replacement character for each.
std::string without_placeholders(std::string_view text);

// As Tokenizer::encode, with each picture's placeholder turned into the model's markup and the picture's
// rows. All the tokens of a picture start where its placeholder does. `earlier` counts the pictures of the
// prompt before these segments.
models::Encoding encode_prompt(const Model::Impl& model, std::span<const models::Segment> segments,
                               std::int64_t earlier = 0);

// The most tokens that a picture takes.
std::int64_t picture_tokens(const Model::Impl& model, const Picture& picture);

}  // namespace longreach
