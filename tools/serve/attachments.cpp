#include "tools/serve/attachments.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "documents/read.h"
#include "tools/base64.h"
#include "tools/serve/api_error.h"
#include "tools/serve/image_url.h"

namespace longreach::tools {
namespace {

// Documents or an image.
struct FileContents {
  std::vector<Document> documents;
  ImageFile image;
  std::vector<std::string> warnings;  // An upload has its own in its description.
};

void require_vision(const Service& service, std::string_view part) {
  if (service.sees()) return;
  throw ApiError(400,
                 fmt::format("This model {}. Leave out the {}, or serve a model that sees.",
                             service.why_text_alone(), part),
                 "invalid_value", "messages");
}

std::vector<Attachment> fetch_images(const ServeCommand& command, std::vector<ImageLink> links,
                                     InHand& in_hand) {
  const std::chrono::duration<double> patience(command.image_seconds);
  const FetchLimits limits{
      command.image_urls,
      std::chrono::steady_clock::now() + std::chrono::ceil<std::chrono::milliseconds>(patience),
      std::bind_front(&InHand::add_bytes, &in_hand)};
  std::vector<Attachment> images;
  for (auto& [url, place] : links) {
    try {
      place.file = std::make_shared<const std::string>(read_image_url(std::exchange(url, {}), limits));
    } catch (const std::invalid_argument& error) {
      throw ApiError(400,
                     fmt::format("The image at index {}, in message {}: {}.", images.size(), place.message,
                                 error.what()),
                     "invalid_image_url", "messages");
    }
    images.push_back(std::move(place));
  }
  return images;
}

FileContents load_upload(Uploads& uploads, const std::string& id, InHand& in_hand) {
  const Upload upload = uploads.await(id, true, in_hand.poll());
  in_hand.add_bytes(upload.text->image ? upload.label.file.bytes : upload.text->bytes);
  if (!upload.text->image) return {uploads.documents(id, in_hand.poll())};
  const std::optional<Records::Reader> original = uploads.store().open(id);
  if (!original) throw NoSuchUpload(id);
  return {{}, std::make_shared<const std::string>(original->body())};
}

FileContents read_inline_file(Extractor& extractor, FileLink& link, InHand& in_hand) {
  std::optional<std::string> bytes =
      is_data_url(link.data) ? read_data_url(link.data) : from_base64(link.data);
  if (!bytes) throw std::invalid_argument("expected file_data in base64, or as a data URL of that");
  const std::int64_t counted = std::ssize(std::exchange(link.data, {}));
  const SentFile file{link.name, std::ssize(*bytes)};
  const auto load = [&] { return *bytes; };
  auto [documents, warnings] = extractor.read(file, load, in_hand.poll());
  FileContents contents{.documents = std::move(documents), .warnings = std::move(warnings)};
  if (contents.documents.empty()) contents.image = std::make_shared<const std::string>(std::move(*bytes));
  // The text takes the place of the data.
  in_hand.add_bytes(std::max<std::int64_t>(bytes_in(contents.documents) - counted, 0));
  return contents;
}

FileContents contents_of(const Attacher& attacher, FileLink& link, InHand& in_hand) try {
  return link.id.empty() ? read_inline_file(attacher.extractor, link, in_hand)
                         : load_upload(attacher.uploads, link.id, in_hand);
} catch (const NoSuchUpload& error) {
  throw ApiError(404, error.what(), "file_not_found", "messages");
} catch (const DamageError& error) {
  throw ApiError(500, damage_message(error), "file_damaged");
} catch (const documents::ReadError& error) {
  throw ApiError(400, error.what(), "invalid_file", "messages");
} catch (const std::invalid_argument& error) {
  throw ApiError(400,
                 fmt::format("The file '{}', in message {}: {}.",
                             brief(link.id.empty() ? link.name : link.id), link.message, error.what()),
                 "invalid_file", "messages");
}

}  // namespace

std::vector<DocumentOrigin> Attacher::attach(ApiRequest& request, InHand& in_hand) const {
  Request& chat = request.requests.front();
  if (!request.images.empty()) {
    require_vision(service, "image_url");
    chat.images = fetch_images(command, std::move(request.images), in_hand);
  }
  // A file may take minutes, in which the client must hear something.
  in_hand.exchange.streams = request.reply.stream;
  in_hand.exchange.parsed = true;

  std::vector<DocumentOrigin> origins;
  std::set<std::string> named;  // Clients name a file again in each turn, and once is enough.
  std::size_t image_files = 0;
  for (FileLink& link : request.files) {
    if (named.contains(link.id)) continue;
    auto [documents, image, warnings] = contents_of(*this, link, in_hand);
    std::ranges::move(warnings, std::back_inserter(request.reply.warnings));
    if (image) {
      require_vision(service, "image");
      chat.images.insert(
          chat.images.begin() + static_cast<std::ptrdiff_t>(link.images_before + image_files++),
          {link.message, link.byte, std::move(image), link.max_tiles});
    } else if (!link.id.empty()) {
      named.insert(link.id);
    }
    for (std::int64_t index = 0; Document & document : documents) {
      chat.documents.push_back({link.message, std::make_shared<const Document>(std::move(document))});
      origins.push_back({link.id.empty() ? std::nullopt : std::optional(link.id), index++});
    }
  }
  if (!chat.images.empty()) in_hand.set_large();  // A few bytes of image make many tokens.
  return origins;
}

}  // namespace longreach::tools
