#include "tools/documents/input.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <span>

#include "documents/file_format.h"
#include "documents/text/encoding.h"
#include "engine/error.h"
#include "tools/documents/folder.h"
#include "tools/documents/open_file.h"
#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// The records of a file in a folder take as much RAM as so many bytes of text.
constexpr std::int64_t kFileAsBytes = 32;
// The first tells a file's format.
constexpr std::size_t kChunkBytes = 64 << 10;

// No less than its size once a tokenizer has composed it, as NFC or NFKC. One character can become eighteen.
std::int64_t normalized_size(std::string_view text) {
  constexpr auto kOptions =
      static_cast<utf8proc_option_t>(UTF8PROC_COMPAT | UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  std::int64_t size = std::ssize(text);
  while (!text.empty()) {
    const Character character = take_character(text);
    if (character.code < 0x80) continue;
    std::array<utf8proc_int32_t, 19> codes{};  // With room for the zero that utf8proc_reencode() appends.
    const auto count =
        utf8proc_decompose_char(character.code, codes.data(), std::ssize(codes), kOptions, nullptr);
    size += std::max<std::int64_t>(
        utf8proc_reencode(codes.data(), count, kOptions) - std::ssize(character.bytes), 0);
  }
  return size;
}

}  // namespace

std::string source_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(path, error);
  const std::filesystem::path resolved = error ? whole : std::filesystem::weakly_canonical(whole, error);
  return error || resolved.native().starts_with("/proc/") ? path : resolved.string();
}

InputReader::InputReader(Console& console, std::optional<std::int64_t> ram_bytes, InputOptions options)
    : console_(console), ram_bytes_(ram_bytes), options_(std::move(options)) {}

Document InputReader::read(const std::string& path) {
  return std::move(read_file(path, Formats::kText).front());
}

std::vector<Document> InputReader::read_documents(const std::string& path) {
  if (std::error_code unknown; path != "-" && std::filesystem::is_directory(path, unknown))
    return read_folder(path);
  return read_file(path, Formats::kDocuments);
}

std::vector<Document> InputReader::read_memory(const std::string& name, std::string bytes) {
  if (documents::is_container(name, std::string_view(bytes).substr(0, kChunkBytes))) {
    check_container_size(name, std::ssize(bytes));
  } else if (!is_wanted_image(name, bytes, Formats::kDocuments)) {
    check_size(name, total_bytes_ + std::ssize(bytes));
  }
  return to_documents({.name = name, .path = name}, std::move(bytes), Formats::kDocuments);
}

std::vector<Document> InputReader::read_folder(const std::string& path) {
  auto [names, skipped] = list_folder(path, options_.filter);
  const std::filesystem::path source = source_path(path);
  std::vector<Document> documents;
  std::int64_t files = 0;
  for (const std::string& name : names) {
    const std::string file = std::filesystem::path(path) / name;
    try {
      for (Document& document : read_file(file, Formats::kDocuments)) {
        // A link keeps its own name.
        document.path = (source / name).string() + document.name.substr(file.size());
        total_bytes_ += kFileAsBytes + std::ssize(document.path);
        documents.push_back(std::move(document));
      }
      ++files;
    } catch (const InputLimitError&) {
      throw;
    } catch (const ModelError&) {
      throw;
    } catch (const std::runtime_error& error) {
      console_.debug(fmt::format("skipped: {}", error.what()));
      skipped.add(SkippedEntries::Reason::kUnreadable, name);
    }
  }
  const std::string report = skipped.describe();
  if (documents.empty()) {
    throw std::runtime_error(fmt::format("{} is a folder with no text that can be read.\n{}",
                                         printable_line(path),
                                         report.empty() ? "It has no files. Give another." : report));
  }
  console_.log(skipped.has_unexpected() ? LogLevel::kWarning : LogLevel::kInfo,
               fmt::format("Files read in {}: {}.{}{}", printable_line(path), format_count(files),
                           report.empty() ? "" : " ", report));
  return documents;
}

std::vector<Document> InputReader::read_file(const std::string& path, Formats formats) {
  const std::string name = path == "-" ? "stdin" : path;
  Document document{.name = name, .path = path == "-" ? name : source_path(path)};
  std::string bytes;
  if (path == "-") {
    if (stdin_read_) throw std::invalid_argument("standard input can be read only once. Give '-' once.");
    stdin_read_ = true;
    if (isatty(STDIN_FILENO) != 0) console_.note("Reading standard input. End it with Ctrl-D.");
    bytes = read_bytes(STDIN_FILENO, name, formats);
  } else {
    bytes = read_bytes(open_file(path).get(), name, formats);
  }
  return to_documents(std::move(document), std::move(bytes), formats);
}

std::vector<Document> InputReader::to_documents(Document blank, std::string bytes, Formats formats) {
  const std::string name = blank.name;
  if (is_wanted_image(name, bytes, formats)) return {take_image(std::move(blank), std::move(bytes))};

  std::vector<Document> documents = extract(name, bytes, formats);
  for (Document& found : documents) {
    found.path = blank.path + found.name.substr(name.size());
    charge(name, found.text, std::ssize(found.landmarks));
    if (const ImageFile picture = found.image) found = take_image(std::move(found), *picture);
  }
  return documents;
}

std::vector<Document> InputReader::extract(const std::string& name, std::string_view bytes,
                                           Formats formats) const try {
  documents::ReadOptions options{.encoding = options_.encoding,
                                 .ocr_language = options_.ocr_language,
                                 .max_text_bytes = most_bytes() - total_bytes_,
                                 .keeps_pictures = [&] { return model_ && model_().sees(); },
                                 .poll = check_interrupt,
                                 .note = [&](std::string_view text) { console_.note(text); },
                                 .warn = [&](std::string_view text) { console_.warn(text); }};
  if (ram_bytes_) options.max_memory_bytes = *ram_bytes_ / 2;
  if (formats == Formats::kDocuments) return documents::read_document(name, bytes, options);
  std::vector<Document> one;
  one.push_back(documents::read_plain_text(name, bytes, options));
  return one;
} catch (const documents::TooMuchText&) {
  check_size(name, most_bytes() + 1);
  throw;
}

bool InputReader::is_wanted_image(const std::string& name, std::string_view head, Formats formats) const {
  if (formats != Formats::kDocuments || !is_image(head) || !model_) return false;
  if (!model_().sees())
    documents::refuse_binary_format(name, head, fmt::format("This model {}. ", model_().why_text_alone()));
  return model_().sees();
}

// It is decoded now, so that damage is found before any long work, and costs a folder only that file.
Document InputReader::take_image(Document blank, std::string bytes) try {
  check_image_bytes(blank.name, std::ssize(bytes));
  const std::int64_t decoding = measure_image(bytes).area() * kDecodingBytesPerPixel;
  if (ram_bytes_ && decoding > *ram_bytes_ / 2)
    throw ImageError(
        fmt::format("takes {} to decode, which is over half of --ram. Raise that, or scale it down.",
                    format_size(decoding)));
  decode_image(bytes);
  image_bytes_ += std::ssize(bytes);
  blank.image = std::make_shared<const std::string>(std::move(bytes));
  return blank;
} catch (const ImageError& error) {
  throw std::runtime_error(fmt::format("{} {}", printable_line(blank.name), error.what()));
}

void InputReader::check_image_bytes(const std::string& name, std::int64_t bytes) const {
  const std::int64_t limit =
      ram_bytes_ ? std::min(kMaxImageBytes, *ram_bytes_ / kRamPerImageByte) : kMaxImageBytes;
  if (image_bytes_ + bytes <= limit) return;
  throw InputLimitError(fmt::format(
      "{} takes the images past the limit of {}. Give fewer, or smaller files{}.", printable_line(name),
      format_size(limit), limit < kMaxImageBytes ? ", or raise --ram" : ""));
}

bool InputReader::stdin_left_unread() const {
  int waiting = 0;
  return !stdin_read_ && isatty(STDIN_FILENO) == 0 && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 &&
         waiting > 0;
}

std::string InputReader::read_bytes(int descriptor, const std::string& name, Formats formats) const {
  const struct stat status = status_of(descriptor);
  const std::int64_t expected = S_ISREG(status.st_mode) ? status.st_size : 0;
  std::string bytes;
  std::array<char, kChunkBytes> chunk;
  bool is_container = false;
  for (;;) {
    wait_for(descriptor, POLLIN);
    const ssize_t count = ::read(descriptor, chunk.data(), chunk.size());
    if (count == 0) break;
    if (count < 0) {
      if (errno == EINTR || errno == EAGAIN) continue;
      throw unreadable(name, errno);
    }
    const bool in_head = bytes.size() < chunk.size();
    bytes.append(chunk.data(), count);
    const std::int64_t size = std::max<std::int64_t>(expected, std::ssize(bytes));
    if (in_head) is_container = formats == Formats::kDocuments && documents::is_container(name, bytes);
    if (is_container) {
      check_container_size(name, size);
    } else if (is_wanted_image(name, bytes, formats)) {
      check_image_bytes(name, size);
    } else {
      // The format comes first, so that a huge archive is called an archive, and a film in a folder is
      // skipped.
      if (in_head) documents::refuse_binary_format(name, bytes);
      if (in_head && count == std::ssize(chunk) && size > count)
        documents::refuse_binary_start(name, bytes, options_.encoding);
      // A log may start with zeros too, but is then of a size that can be read.
      if (in_head && size > most_bytes() && bytes.find_first_not_of('\0') == std::string::npos)
        throw std::runtime_error(fmt::format("{} is binary data, not text.", printable_line(name)));
      check_size(name, total_bytes_ + size);
    }
    if (std::ssize(bytes) < expected) bytes.reserve(expected);
  }
  return bytes;
}

void InputReader::check_container_size(const std::string& name, std::int64_t bytes) const {
  const std::int64_t limit =
      ram_bytes_ ? std::min(kMaxContainerBytes, *ram_bytes_ / kRamPerContainerByte) : kMaxContainerBytes;
  if (bytes <= limit) return;
  throw std::runtime_error(fmt::format("{} is over {}. Split it, or save it as plain text{}.",
                                       printable_line(name), format_size(limit),
                                       limit < kMaxContainerBytes ? ", or raise --ram" : ""));
}

std::int64_t InputReader::most_bytes() const {
  return ram_bytes_ ? std::min(kMaxBytes, *ram_bytes_ / kRamPerByte) : kMaxBytes;
}

// Decoding and normalising can each make a text larger than its file.
void InputReader::charge(const std::string& name, std::string_view text, std::int64_t landmarks) {
  total_bytes_ +=
      (ram_bytes_ ? normalized_size(text) : std::ssize(text)) + documents::kLandmarkAsBytes * landmarks;
  check_size(name, total_bytes_);
}

void InputReader::check_size(const std::string& name, std::int64_t bytes) const {
  if (bytes > kMaxBytes) {
    throw InputLimitError(
        fmt::format("{} takes the input past the limit of {}. Split it, or give only the part that matters.",
                    printable_line(name), format_size(kMaxBytes)));
  }
  if (bytes > most_bytes()) {
    throw InputLimitError(fmt::format(
        "{} does not fit: --ram {} has room for at most {} of text, with its tokens. Raise --ram.",
        printable_line(name), format_size(*ram_bytes_), format_size(most_bytes())));
  }
}

}  // namespace longreach::tools
