#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/document.h"
#include "engine/model.h"
#include "tools/documents/input.h"
#include "tools/uploads/reader_process.h"

namespace longreach::tools {

// A file that a client has sent. The last two are as in documents::ReadOptions.
struct SentFile {
  std::string name;
  std::int64_t bytes = 0;
  std::optional<std::string> encoding;
  std::optional<std::string> ocr_language;
};

// As much text as takes their RAM.
std::int64_t bytes_in(const std::vector<Document>& documents);

// Reads the text of the files that a server is sent, one at a time. Any thread may use it.
class Extractor {
 public:
  using Poll = std::function<void()>;

  // A reading stays within `ram_bytes`, if that is set. `defaults` are for a file that does not say. The
  // model must outlive it.
  Extractor(const Model& model, InputOptions defaults, std::optional<std::int64_t> ram_bytes,
            std::int64_t max_text_bytes);

  // `load` is called once it is this file's turn. `poll` is called several times a second, and may throw to
  // cancel. Throws documents::ReadError, with the cause and the remedy.
  Extracted read(const SentFile& file, const std::function<std::string()>& load, const Poll& poll);

 private:
  void check_image(const std::string& name, std::string_view bytes) const;

  const Model& model_;
  const InputOptions defaults_;
  const std::optional<std::int64_t> ram_bytes_;
  const std::int64_t max_text_bytes_;
  std::timed_mutex turn_;
};

}  // namespace longreach::tools
