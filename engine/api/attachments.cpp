#include "engine/api/attachments.h"

#include <fmt/core.h>

#include <mutex>
#include <set>
#include <utility>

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

}  // namespace longreach
