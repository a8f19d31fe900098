#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "engine/document.h"

// Files of any format that is read, as Markdown-like text. Any number of threads may call these at once.
namespace longreach::documents {

// The file is damaged, locked or of a kind that is not read. The message names it, the cause and the remedy.
struct ReadError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Its text is longer than ReadOptions::max_text_bytes.
struct TooMuchText : ReadError {
  using ReadError::ReadError;
};

struct ReadOptions {
  // Of text that is not Unicode. By default it is detected.
  std::optional<std::string> encoding;
  // Of scanned pages, as Tesseract names it, such as "deu" or "chi_sim+eng". By default it is detected.
  std::optional<std::string> ocr_language;
  // About 60 million tokens. A landmark counts as kLandmarkAsBytes.
  std::int64_t max_text_bytes = std::int64_t{256} << 20;
  // What a reader or a converter may take beside the file and its text.
  std::int64_t max_memory_bytes = std::int64_t{4} << 30;
  // Asked when a scanned page is met. If it says yes, the page is returned as an image, and not recognised.
  std::function<bool()> keeps_pictures = [] { return false; };
  // Called several times a second. It may throw, to cancel.
  std::function<void()> poll = [] {};
  std::function<void(std::string_view)> note = [](std::string_view) {};
  std::function<void(std::string_view)> warn = [](std::string_view) {};
};

inline constexpr std::int64_t kLandmarkAsBytes = 8;

// `name` is the file's, whose extension tells some formats apart. An archive or a mail gives a document for
// each file in it, named NAME/MEMBER. None is blank. Throws ReadError.
std::vector<Document> read_document(const std::string& name, std::string_view bytes,
                                    const ReadOptions& options = {});

// The same for a file that must be plain text, which is taken as it is written.
Document read_plain_text(const std::string& name, std::string_view bytes, const ReadOptions& options = {});

// Whether a file that begins so may be far larger than its text, as a PDF or an archive is.
bool is_container(const std::string& name, std::string_view head);

// Whether read_document() does more with a file than decode its text. Only then may a library that it calls
// abort or loop.
bool needs_parser(const std::string& name, std::string_view bytes);

}  // namespace longreach::documents
