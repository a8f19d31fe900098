#include "engine/prompt/prompt.h"

#include <utility>

namespace longreach {

void ImageLoad::add(const Model::Impl& model, const Picture& picture) {
  const std::int64_t own = picture_tokens(model, picture);
  bytes += std::ssize(*picture.file);
  tokens += own;
  most_pixels = std::max(most_pixels, picture.size.area());
  most_tokens = std::max(most_tokens, own);
}

Excerpt Prompt::excerpt(const Extent& passage) const {
  const std::size_t index = first_ending_after(extents, passage.begin);
  const Span& span = spans[index];
  const auto locate = [&](std::int64_t byte) {
    return locate_in(extents[index].of(text), span.landmarks, byte - extents[index].begin);
  };
  const Landmark first = locate(passage.begin);
  const Landmark last = locate(passage.end - 1);
  return {.message = span.message,
          .line = first.line,
          .last_line = last.line,
          .text = std::string(span.picture ? "" : passage.of(text)),
          .image = span.picture ? std::optional(span.image) : std::nullopt,
          .file = span.name,
          .page = first.page,
          .last_page = last.page,
          .document = span.document,
          .byte = span.document ? span.byte + passage.begin - extents[index].begin : 0};
}

Landmark locate_in(std::string_view text, std::span<const Landmark> landmarks, std::int64_t byte) {
  const auto next = std::ranges::upper_bound(landmarks, byte, {}, &Landmark::byte);
  const Landmark last = next == landmarks.begin() ? Landmark() : *std::prev(next);
  return {byte, last.line + std::ranges::count(Extent{last.byte, byte}.of(text), '\n'), last.page};
}

std::vector<Landmark> landmarks_within(const Document& document, Extent stretch) {
  std::vector<Landmark> landmarks{locate_in(document.text, document.landmarks, stretch.begin)};
  for (const Landmark& landmark : document.landmarks) {
    if (stretch.begin < landmark.byte && landmark.byte < stretch.end) landmarks.push_back(landmark);
  }
  for (Landmark& landmark : landmarks) landmark.byte -= stretch.begin;
  return landmarks;
}

Source as_source(Excerpt excerpt) {
  auto& [message, line, last_line, text, image, file, page, last_page, score, used, document, byte] = excerpt;
  return {std::move(file), line, last_line, std::move(text), page, last_page, image.has_value(), score, used};
}

}  // namespace longreach
