#include "engine/prompt/placeholders.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <utility>

#include "models/error.h"

namespace longreach {
namespace {

constexpr std::string_view kObject = "\uFFFC";
// A number is written as 32 bits, each four of them a character from U+E000 on. Those are for private use,
// and so are neither letters nor white space.
constexpr std::string_view kDigitStart = "\xEE\x80";
constexpr int kDigits = 8;
constexpr std::size_t kDigitBytes = 3;
constexpr std::size_t kNumberBytes = kDigits * kDigitBytes;

std::string write_number(std::int64_t number) {
  std::string text;
  for (int digit = 0; digit < kDigits; ++digit)
    text.append(kDigitStart).push_back(static_cast<char>(0x80 | (number >> 4 * digit & 0xF)));
  return text;
}

std::int64_t read_number(std::string_view text) {
  std::int64_t number = 0;
  for (int digit = 0; digit < kDigits; ++digit)
    number |= std::int64_t{text[digit * kDigitBytes + kDigitStart.size()] & 0xF} << 4 * digit;
  return number;
}

const std::string& secret() {
  static const std::string text = [] {
    std::random_device random;
    return std::string(kObject) + write_number(random()) + write_number(random());
  }();
  return text;
}

// Where a picture lies in the text as it was given, and in the text with its markup.
struct Expansion {
  SharedPicture picture;
  Extent placeholder;
  Extent markup;
};

std::vector<Expansion> expand(const Model::Impl& model, std::span<const models::Segment> given,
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
    for (const auto& [extent, first_row, rows] : find_placeholders(text)) {
      add(Extent{std::exchange(done, extent.end), extent.begin}.of(text), is_markup);
      if (models::Segment& last = expanded.back();
          markup.eats_space && last.markup && last.text.ends_with(' ')) {
        last.text.pop_back();
        --bytes;
      }
      SharedPicture picture = model.images.holding(first_row);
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

std::string placeholder_of(const Picture& picture) {
  return secret() + write_number(picture.first_row) + write_number(picture.rows);
}

std::vector<Placeholder> find_placeholders(std::string_view text) {
  const std::size_t size = secret().size() + 2 * kNumberBytes;
  std::vector<Placeholder> found;
  for (std::size_t at = 0;
       (at = text.find(secret(), at)) != std::string_view::npos && at + size <= text.size(); at += size) {
    const std::string_view numbers = text.substr(at + secret().size());
    found.push_back({{static_cast<std::int64_t>(at), static_cast<std::int64_t>(at + size)},
                     read_number(numbers),
                     read_number(numbers.substr(kNumberBytes))});
  }
  return found;
}

bool is_picture(std::string_view text) { return text.starts_with(secret()); }

std::int64_t picture_rows(std::string_view text) {
  std::int64_t rows = 0;
  for (const Placeholder& placeholder : find_placeholders(text)) rows += placeholder.rows;
  return rows;
}

std::string without_placeholders(std::string_view text) {
  std::string plain;
  std::int64_t done = 0;
  for (const Placeholder& placeholder : find_placeholders(text)) {
    plain.append(Extent{done, placeholder.extent.begin}.of(text)).append(kObject);
    done = placeholder.extent.end;
  }
  return plain.append(text.substr(done));
}

models::Encoding encode_prompt(const Model::Impl& model, std::span<const models::Segment> segments,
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
  for (const auto& [picture, placeholder, markup] : expansions) {
    for (; i < tokens.size() && offsets[i] < markup.begin; ++i) emit(tokens[i], offsets[i] + shift);
    for (std::int64_t row = 0; i < tokens.size() && offsets[i] < markup.end; ++i) {
      if (tokens[i] != *row_token) emit(tokens[i], placeholder.begin);
      for (std::int64_t left = tokens[i] == *row_token ? vision.tile_rows() : 0; left > 0; --left)
        emit(picture->token(row++), placeholder.begin);
    }
    shift = placeholder.end - markup.end;
  }
  for (; i < tokens.size(); ++i) emit(tokens[i], offsets[i] + shift);
  return encoding;
}

std::int64_t picture_tokens(const Model::Impl& model, const Picture& picture) {
  constexpr std::int64_t kLongIndex = 999'999;
  const models::Segment alone{placeholder_of(picture)};
  return std::ssize(encode_prompt(model, {&alone, 1}, kLongIndex).tokens);
}

}  // namespace longreach
