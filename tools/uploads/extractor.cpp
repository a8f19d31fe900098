#include "tools/uploads/extractor.h"

#include <fmt/core.h>

#include <algorithm>

#include "documents/file_format.h"
#include "documents/read.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// Half of the RAM is the reader's own, a quarter the file's, and the rest is for the text's copies
// and for the index of the file before it.
constexpr std::int64_t kRamPerFileByte = 4;
constexpr std::int64_t kRamPerTextByte = 32;
constexpr std::chrono::milliseconds kTurnWait(100);

}  // namespace

std::int64_t bytes_in(const std::vector<Document>& documents) {
  std::int64_t bytes = 0;
  for (const Document& document : documents)
    bytes += std::ssize(document.name) + std::ssize(document.text) +
             documents::kLandmarkAsBytes * std::ssize(document.landmarks);
  return bytes;
}

Extractor::Extractor(const Model& model, InputOptions defaults, std::optional<std::int64_t> ram_bytes,
                     std::int64_t max_text_bytes)
    : model_(model), defaults_(std::move(defaults)), ram_bytes_(ram_bytes), max_text_bytes_(max_text_bytes) {}

// The service decodes it when a request shows it.
void Extractor::check_image(const std::string& name, std::string_view bytes) const try {
  if (!model_.sees())
    documents::refuse_binary_format(name, bytes, fmt::format("This model {}. ", model_.why_text_alone()));
  measure_image(bytes);
} catch (const ImageError& error) {
  throw documents::ReadError(fmt::format("{} {}", printable_line(name), error.what()));
}

Extracted Extractor::read(const SentFile& file, const std::function<std::string()>& load, const Poll& poll) {
  const auto too_large = [&](std::string_view what, std::int64_t limit, std::string_view option) {
    return documents::ReadError(fmt::format("{} {} {}. Split it, or raise the server's {}.",
                                            printable_line(file.name), what, format_size(limit), option));
  };
  if (ram_bytes_ && file.bytes > *ram_bytes_ / kRamPerFileByte)
    throw too_large("is too large to read, at over", *ram_bytes_ / kRamPerFileByte, "--ram");
  std::unique_lock turn(turn_, std::defer_lock);
  while (!turn.try_lock_for(kTurnWait)) poll();

  std::string bytes = load();
  Extracted extracted;
  if (is_image(bytes)) {
    check_image(file.name, bytes);
    if (file.bytes > max_text_bytes_) throw too_large("is an image of over", max_text_bytes_, "--max-body");
    return extracted;
  }
  documents::ReadOptions options{
      .encoding = file.encoding ? file.encoding : defaults_.encoding,
      .ocr_language = file.ocr_language ? file.ocr_language : defaults_.ocr_language,
      .max_text_bytes = max_text_bytes_,
      .poll = poll};
  if (ram_bytes_) {
    options.max_text_bytes = std::min(max_text_bytes_, *ram_bytes_ / kRamPerTextByte);
    options.max_memory_bytes = *ram_bytes_ / 2;
  }
  const auto too_much_text = [&] {
    return too_large("has more text than", options.max_text_bytes,
                     options.max_text_bytes < max_text_bytes_ ? "--ram" : "--max-body");
  };
  try {
    extracted = read_guarded(file.name, std::move(bytes), options);
  } catch (const documents::TooMuchText&) {
    throw too_much_text();
  }
  if (bytes_in(extracted.documents) > options.max_text_bytes) throw too_much_text();
  return extracted;
}

}  // namespace longreach::tools
