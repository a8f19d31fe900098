#include "engine/prompt/encode.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/vision/marks.h"
#include "models/error.h"

namespace longreach {
namespace {

// Where a picture lies in the text as it was given, and in the text with its markup.
struct Expansion {
  SharedPicture picture;
  Extent mark;
  Extent markup;
};

std::vector<Expansion> expand(const Model::Parts& model, std::span<const models::Segment> given,
                              std::int64_t earlier, std::vector<models::Segment>& expanded) {
  const models::ImageMarkup& markup = model.config.vision->markup;
  std::vector<Expansion> expansions;
  std::int64_t given_bytes = 0;
  std::int64_t bytes = 0;
  const auto add = [&](std::string_view text, bool is_markup) {
    if (!text.empty() || expanded.empty()) expanded.push_back({std::string(text), is_markup});
    bytes += std::ssize(text);
  };
  for (const auto& [text, is_markup] : given) {
    std::int64_t done = 0;
    for (const auto& [extent, first_row, rows] : find_marks(text)) {
      add(Extent{std::exchange(done, extent.end), extent.begin}.of(text), is_markup);
      if (models::Segment& last = expanded.back();
          markup.eats_space && last.markup && last.text.ends_with(' ')) {
        last.text.pop_back();
        --bytes;
      }
      SharedPicture picture = model.gallery.holding(first_row);
      const std::int64_t begin = bytes;
      add(write_markup(markup, picture->tiling, earlier + std::ssize(expansions)), true);
      expansions.push_back(
          {std::move(picture), {given_bytes + extent.begin, given_bytes + extent.end}, {begin, bytes}});
    }
    add(std::string_view(text).substr(done), is_markup);
    given_bytes += std::ssize(text);
  }
  return expansions;
}

}  // namespace

models::Encoding encode_prompt(const Model::Parts& model, std::span<const models::Segment> segments,
                               std::int64_t earlier) {
  const auto shows = [](const models::Segment& segment) { return picture_rows(segment.text) > 0; };
  if (!model.config.vision || std::ranges::none_of(segments, shows)) return model.tokenizer.encode(segments);
  const models::VisionConfig& vision = *model.config.vision;
  const std::optional<Token> row_token = model.tokenizer.find(vision.markup.row_token);
  if (!row_token) {
    throw models::ModelError(fmt::format(
        "The tokenizer lacks {}, which stands for an image.\nCheck that it belongs to this model.",
        vision.markup.row_token));
  }
  std::vector<models::Segment> expanded;
  const std::vector<Expansion> expansions = expand(model, segments, earlier, expanded);
  const auto [tokens, offsets] = model.tokenizer.encode(expanded);

  models::Encoding encoding;
  const std::size_t most = tokens.size() + std::ranges::count(tokens, *row_token) * vision.tile_rows();
  encoding.tokens.reserve(most);
  encoding.offsets.reserve(most);
  const auto emit = [&](Token token, std::int64_t offset) {
    encoding.tokens.push_back(token);
    encoding.offsets.push_back(offset);
  };
  std::size_t i = 0;
  std::int64_t shift = 0;
  for (const auto& [picture, mark, markup] : expansions) {
    for (; i < tokens.size() && offsets[i] < markup.begin; ++i) emit(tokens[i], offsets[i] + shift);
    for (std::int64_t row = 0; i < tokens.size() && offsets[i] < markup.end; ++i) {
      if (tokens[i] != *row_token) emit(tokens[i], mark.begin);
      for (std::int64_t left = tokens[i] == *row_token ? vision.tile_rows() : 0; left > 0; --left)
        emit(picture->token(row++), mark.begin);
    }
    shift = mark.end - markup.end;
  }
  for (; i < tokens.size(); ++i) emit(tokens[i], offsets[i] + shift);
  return encoding;
}

std::int64_t picture_tokens(const Model::Parts& model, const Picture& picture) {
  constexpr std::int64_t kLongIndex = 999'999;
  const models::Segment alone{picture.mark()};
  return std::ssize(encode_prompt(model, {&alone, 1}, kLongIndex).tokens);
}

}  // namespace longreach
