#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "engine/reader.h"
#include "tools/console.h"
#include "tools/documents/folder.h"

namespace longreach::tools {

// How the store names a file: by its real path, or, like a pipe that has none, as it was given.
std::string source_path(const std::string& path);

// The input as a whole is too large, so no file is to be skipped for it.
struct InputLimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct InputOptions {
  // These two are as in documents::ReadOptions.
  std::optional<std::string> encoding;
  std::optional<std::string> ocr_language;
  FolderFilter filter;
};

// Reads one command's files, and holds them all to one limit. The console must outlive it.
class InputReader {
 public:
  // About 60 million tokens.
  static constexpr std::int64_t kMaxBytes = std::int64_t{256} << 20;
  // Half is for a text's copies while it is tokenized, and for a token and an offset a byte. The rest is for
  // the program and the model.
  static constexpr std::int64_t kRamPerByte = 32;
  // Most of a PDF or an office file is fonts and pictures, and only its text is kept.
  static constexpr std::int64_t kMaxContainerBytes = std::int64_t{1} << 30;
  static constexpr std::int64_t kRamPerContainerByte = 4;
  // Of all images' files. They stay in RAM, and are copied once on their way to the store.
  static constexpr std::int64_t kMaxImageBytes = std::int64_t{4} << 30;
  static constexpr std::int64_t kRamPerImageByte = 3;

  explicit InputReader(Console& console, std::optional<std::int64_t> ram_bytes = std::nullopt,
                       InputOptions options = {});

  // `path` is a file, a pipe, or "-" for standard input. Throws std::runtime_error unless it holds plain
  // text, std::invalid_argument for a second "-", and Interrupted.
  Document read(const std::string& path);
  // The same for any format, and for the files that list_folder() finds below a folder. Of those, any
  // that cannot be read is skipped. One line tells of all that was left out.
  std::vector<Document> read_documents(const std::string& path);
  // The same for a file that is in memory.
  std::vector<Document> read_memory(const std::string& name, std::string bytes);

  // Counts a text toward the limit, as is done for each file. Throws InputLimitError.
  void charge(const std::string& name, std::string_view text, std::int64_t landmarks = 0);

  // From now on, images and scanned pages are documents too, if the model sees. It is asked for when one is
  // met.
  void take_images(std::function<const Model&()> model) { model_ = std::move(model); }

  // Whether something was piped to the process that no read() asked for.
  bool stdin_left_unread() const;

 private:
  enum class Formats { kText, kDocuments };

  std::vector<Document> read_file(const std::string& path, Formats formats);
  std::vector<Document> read_folder(const std::string& path);
  std::string read_bytes(int descriptor, const std::string& name, Formats formats) const;
  std::vector<Document> to_documents(Document blank, std::string bytes, Formats formats);
  std::vector<Document> extract(const std::string& name, std::string_view bytes, Formats formats) const;
  bool is_wanted_image(const std::string& name, std::string_view head, Formats formats) const;
  Document take_image(Document blank, std::string bytes);
  void check_image_bytes(const std::string& name, std::int64_t bytes) const;
  std::int64_t most_bytes() const;
  void check_size(const std::string& name, std::int64_t bytes) const;
  void check_container_size(const std::string& name, std::int64_t bytes) const;

  Console& console_;
  std::optional<std::int64_t> ram_bytes_;
  InputOptions options_;
  std::function<const Model&()> model_;
  std::int64_t total_bytes_ = 0;
  std::int64_t image_bytes_ = 0;
  bool stdin_read_ = false;
};

}  // namespace longreach::tools
