#include "tools/documents/input.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <span>

#include "tools/documents/encoding.h"
#include "tools/documents/file_format.h"
#include "tools/documents/folder.h"
#include "tools/documents/html.h"
#include "tools/documents/open_file.h"
#include "tools/documents/pdf.h"
#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {

std::string source_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(path, error);
  const std::filesystem::path resolved = error ? whole : std::filesystem::weakly_canonical(whole, error);
  return error || resolved.native().starts_with("/proc/") ? path : resolved.string();
}

InputReader::InputReader(Console& console, std::optional<std::int64_t> ram_bytes,
                         std::optional<std::string> encoding)
    : console_(console), ram_bytes_(ram_bytes), encoding_(std::move(encoding)) {}

Document InputReader::read(const std::string& path) { return read_file(path, Formats::kText); }

std::vector<Document> InputReader::read_documents(const std::string& path) {
  if (std::error_code unknown; path != "-" && std::filesystem::is_directory(path, unknown))
    return read_folder(path);
  std::vector<Document> documents;
  documents.push_back(read_file(path, Formats::kDocuments));
  return documents;
}

std::vector<Document> InputReader::read_folder(const std::string& path) {
  const Listing listing = list_folder(path);
  const auto skip = [&](std::string_view why) { console_.warn(fmt::format("skipped: {}", why)); };
  for (const std::string& why : listing.skipped) skip(why);
  std::vector<Document> documents;
  for (const std::string& file : listing.files) {
    try {
      documents.push_back(read_file(file, Formats::kDocuments));
      // A link keeps its own name, or else the folder that all the paths share could be far above this one.
      documents.back().path = source_path(path) / std::filesystem::path(file).lexically_relative(path);
    } catch (const InputLimitError&) {
      throw;
    } catch (const std::runtime_error& error) {
      skip(error.what());
    }
  }
  if (documents.empty()) {
    throw std::runtime_error(
        fmt::format("{} is a folder with no text that can be read. Give another.", printable_line(path)));
  }
  console_.note(
      fmt::format("Files read in {}: {}{}.", printable_line(path), format_count(std::ssize(documents)),
                  listing.hidden > 0 ? fmt::format(". Hidden, and left out: {}", listing.hidden) : ""));
  return documents;
}

Document InputReader::read_file(const std::string& path, Formats formats) {
  const std::string name = path == "-" ? "stdin" : path;
  Document document{.name = name, .path = path == "-" ? name : source_path(path)};
  std::string bytes;
  if (path == "-") {
    if (stdin_read_) throw std::invalid_argument("standard input can be read only once. Give '-' once.");
    stdin_read_ = true;
    if (isatty(STDIN_FILENO) != 0) console_.note("Reading standard input. End it with Ctrl-D.");
    bytes = read_bytes(STDIN_FILENO, name, formats);
  } else {
    bytes = read_bytes(OpenFile(path).descriptor(), name, formats);
  }

  const bool empty = bytes.empty();
  std::int64_t counted = std::ssize(bytes);
  if (formats == Formats::kDocuments && is_pdf(bytes)) {
    extract_pdf(document, bytes);
    counted = std::ssize(document.text);
  } else {
    const bool declares = formats == Formats::kDocuments && !encoding_ && is_html(name, bytes);
    std::optional<std::string> encoding = declares ? declared_encoding(bytes) : encoding_;
    if (declares && encoding && !is_legacy_encoding(*encoding)) encoding.reset();
    DecodedText decoded = decode_text(name, std::move(bytes), encoding);
    if (decoded.encoding != "UTF-8")
      console_.note(fmt::format("Read {} as {}.", printable_line(name), decoded.encoding));
    document.text = std::move(decoded.text);
    if (formats == Formats::kDocuments && is_html(name, document.text)) {
      strip_markup(document);
      counted = std::ssize(document.text);
    }
  }
  if (is_blank(document.text)) {
    throw std::runtime_error(fmt::format("{} is {}. Give a file that has text in it.", printable_line(name),
                                         empty ? "empty" : "blank"));
  }
  total_bytes_ += counted;
  return document;
}

void InputReader::extract_pdf(Document& document, std::string_view bytes) const {
  PdfText pdf = read_pdf(document.name, bytes, [&](std::int64_t size) {
    check_interrupt();
    check_size(document.name, total_bytes_ + size);
  });
  document.text = std::move(pdf.text);
  document.landmarks = std::move(pdf.landmarks);
  if (pdf.picture_pages.empty()) return;
  const auto named = std::span(pdf.picture_pages).first(std::min<std::size_t>(pdf.picture_pages.size(), 8));
  console_.warn(
      fmt::format("{} has only pictures on {} of its {} pages ({}{}). If they are scans, run ocrmypdf on it.",
                  printable_line(document.name), pdf.picture_pages.size(), pdf.pages, fmt::join(named, ", "),
                  named.size() < pdf.picture_pages.size() ? ", ..." : ""));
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
  std::array<char, 64 << 10> chunk;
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
    if (formats == Formats::kDocuments && is_pdf(bytes)) {
      check_pdf_size(name, size);
    } else {
      // The format comes first, so that a huge archive is called an archive, and a film in a folder is
      // skipped.
      if (in_head) refuse_binary_format(name, bytes);
      if (in_head && count == std::ssize(chunk) && size > count) refuse_binary_start(name, bytes);
      check_size(name, total_bytes_ + size);
    }
    if (std::ssize(bytes) < expected) bytes.reserve(expected);
  }
  return bytes;
}

void InputReader::check_pdf_size(const std::string& name, std::int64_t bytes) const {
  const std::int64_t limit = ram_bytes_ ? std::min(kMaxPdfBytes, *ram_bytes_ / kRamPerPdfByte) : kMaxPdfBytes;
  if (bytes <= limit) return;
  throw std::runtime_error(fmt::format("{} is a PDF of over {}. Extract its text with pdftotext{}.",
                                       printable_line(name), format_size(limit),
                                       limit < kMaxPdfBytes ? ", or raise --ram" : ""));
}

void InputReader::check_size(const std::string& name, std::int64_t bytes) const {
  if (bytes > kMaxBytes) {
    throw InputLimitError(
        fmt::format("{} takes the input past the limit of {}. Split it, or give only the part that matters.",
                    printable_line(name), format_size(kMaxBytes)));
  }
  if (ram_bytes_ && bytes > *ram_bytes_ / kRamPerByte) {
    throw InputLimitError(fmt::format(
        "{} does not fit: --ram {} has room for at most {} of text, with its tokens. Raise --ram.",
        printable_line(name), format_size(*ram_bytes_), format_size(*ram_bytes_ / kRamPerByte)));
  }
}

}  // namespace longreach::tools
