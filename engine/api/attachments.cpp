#include "engine/api/attachments.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "engine/prompt/query.h"

namespace longreach {
namespace {

// Of one request's images that no earlier one had. Other large requests wait while they are decoded.
constexpr std::int64_t kMostNewPixels = std::int64_t{1} << 30;

// Decodes pictures on trial, one at a time. A conversation sends its old ones again with each turn.
class Inspector {
 public:
  // Takes what it decodes from `pixels`.
  void check(const Picture& picture, std::int64_t& pixels) {
    const std::scoped_lock lock(mutex_);
    if (sound_.contains(picture.digest)) return;
    if (pixels -= picture.size.area(); pixels < 0)
      throw ImageError(fmt::format(
          "takes the request's new images past {} pixels. Send fewer, or smaller ones.", kMostNewPixels));
    decode_image(*picture.file);
    if (sound_.size() == kRemembered) sound_.clear();
    sound_.insert(picture.digest);
  }

 private:
  static constexpr std::size_t kRemembered = 16 << 10;

  std::mutex mutex_;
  std::set<storage::Digest> sound_;
};

void require_places(const Chat* chat, std::span<const Attachment> images) {
  std::pair<std::int64_t, std::int64_t> last;
  for (const Attachment& image : images) {
    const std::pair place(image.message, image.byte);
    if (chat == nullptr || !image.file || place < std::exchange(last, place) ||
        image.message >= std::ssize(chat->messages) || chat->messages[image.message].role != "user" ||
        image.byte < 0 || image.byte > std::ssize(chat->messages[image.message].content))
      throw std::invalid_argument("Images must lie, in order, within the messages of the user.");
  }
}

// Calls take(image) for each, and names the one that fails.
template <class Take>
void for_each_image(std::span<const Attachment> images, const Take& take) {
  for (const Attachment& image : images) {
    try {
      take(image);
    } catch (const ImageError& error) {
      throw std::invalid_argument(fmt::format("The image at index {}, in message {}, {}",
                                              &image - images.data(), image.message, error.what()));
    }
  }
}

std::string with_placeholders(const models::ImageMarkup& markup, std::string_view content,
                              std::span<const Attachment> images, std::span<const SharedPicture> pictures) {
  std::string text;
  std::int64_t done = 0;
  for (std::size_t i = 0; i < images.size(); ++i) {
    const std::int64_t byte = images[i].byte;
    if (byte > done) text.append(content.substr(done, byte - done)).append(markup.before);
    text += placeholder_of(*pictures[i]);
    if (markup.before.empty() || byte < std::ssize(content) || i + 1 < images.size()) text += markup.after;
    done = byte;
  }
  return text.append(content.substr(done));
}

// Their places, in the order of their messages.
std::vector<std::size_t> distinct_documents(std::span<const NamedDocument> documents) {
  std::set<std::pair<std::string_view, std::string_view>> seen;
  std::vector<std::size_t> places;
  for (std::size_t i = documents.size(); i-- > 0;) {
    if (seen.emplace(documents[i].document->name, documents[i].document->text).second) places.push_back(i);
  }
  std::ranges::sort(places, {},
                    [&](std::size_t place) { return std::pair(documents[place].message, place); });
  return places;
}

}  // namespace

std::vector<SharedPicture> attach_images(const Model::Impl& model, const ServiceOptions& options,
                                         std::int64_t most_tokens, Request& request) {
  const std::vector<Attachment> images = std::move(request.images);
  Chat* chat = std::get_if<Chat>(&request.prompt);
  require_places(chat, images);
  std::vector<SharedPicture> pictures;
  std::int64_t rows = 0;
  for_each_image(images, [&](const Attachment& image) {
    measure_image(*image.file, options.engine.image_pixels);
    rows +=
        pictures
            .emplace_back(model.images.add(image.file, image.max_tiles ? image.max_tiles : options.max_tiles))
            ->rows;
  });
  if (rows > most_tokens) {
    throw ContextTooLong(
        fmt::format("This model's maximum context length is {} tokens, but the images alone need {}. Send "
                    "fewer, or with a lower detail.",
                    most_tokens, rows));
  }
  // Damage that the engine met would end a stream that has begun.
  static Inspector inspector;
  std::int64_t pixels = kMostNewPixels;
  for_each_image(
      images, [&](const Attachment& image) { inspector.check(*pictures[&image - images.data()], pixels); });

  for (std::size_t first = 0, end = 0; first < images.size(); first = end) {
    while (end < images.size() && images[end].message == images[first].message) ++end;
    std::string& content = chat->messages[images[first].message].content;
    content =
        with_placeholders(model.config.vision->markup, content, std::span(images).subspan(first, end - first),
                          std::span(pictures).subspan(first));
  }
  return pictures;
}

void require_sound_documents(const Request& request) {
  const Chat* chat = std::get_if<Chat>(&request.prompt);
  for (const auto& [message, document] : request.documents) {
    if (chat == nullptr || message < 0 || message >= std::ssize(chat->messages) || !document)
      throw std::invalid_argument("Documents must lie in the messages of a conversation.");
    if (is_blank(document->text))
      throw std::invalid_argument(fmt::format("{} holds no text.", document->name));
  }
}

void inline_documents(Request& request) {
  const std::vector<NamedDocument> documents = std::exchange(request.documents, {});
  std::map<std::int64_t, std::string> openings;
  for (const std::size_t place : distinct_documents(documents)) {
    const auto& [message, document] = documents[place];
    openings[message].append(document_heading(document->name)).append(trimmed(document->text)).append(kBreak);
  }
  for (const auto& [message, opening] : openings)
    std::get<Chat>(request.prompt).messages[message].content.insert(0, opening);
}

Prompt lay_out_documents(std::span<const NamedDocument> documents) {
  Prompt prompt;
  std::string& text = prompt.text;
  for (const std::size_t place : distinct_documents(documents)) {
    const auto& [message, document] = documents[place];
    const Extent kept = trim(document->text, {0, std::ssize(document->text)});
    prompt.spans.push_back({.name = document->name,
                            .path = document->name,
                            .heading = document_heading(document->name),
                            .landmarks = landmarks_within(*document, kept),
                            .message = message,
                            .document = static_cast<std::int64_t>(place),
                            .byte = kept.begin});
    prompt.extents.push_back({std::ssize(text), std::ssize(text) + kept.end - kept.begin});
    text.append(kept.of(document->text)).append(kBreak);
  }
  return prompt;
}

void prepend_documents(const Model::Impl& model, const Request& request, CacheAccess recent, Prompt& prompt) {
  Prompt documents = lay_out_documents(request.documents);
  prompt.spans = std::move(documents.spans);
  prompt.extents = std::move(documents.extents);
  models::Segment start{std::move(documents.text)};
  std::string& text = start.text;
  const models::Encoding own = std::move(prompt.encoding);
  prompt.encoding = recent.get<models::Encoding>(
      storage::Hasher().add("tokens").add(request.cache_salt).add(text).digest(),
      [&] {
        return encode_prompt(model, {&start, 1});
      },
      [](const models::Encoding& made) {
        return std::span(made.tokens).size_bytes() + std::span(made.offsets).size_bytes();
      });
  auto& [tokens, offsets] = prompt.encoding;
  tokens.insert(tokens.end(), own.tokens.begin(), own.tokens.end());
  for (const std::int64_t offset : own.offsets) offsets.push_back(std::ssize(text) + offset);
  prompt.text = std::move(text.append(prompt.text));
}

}  // namespace longreach
