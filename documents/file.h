#pragma once

#include "documents/read.h"

namespace longreach::documents {

// What one call of read_document() has used, with all that its file holds.
struct Usage {
  std::int64_t text_bytes = 0;
  std::int64_t unpacked_bytes = 0;
  std::int64_t picture_bytes = 0;
};

// What a reader is given. It owns only its name.
struct File {
  // In lower case, with its dot.
  std::string extension() const;
  // Throws ReadError, as "NAME `why`", such as "is a damaged PDF. Fetch it again."
  [[noreturn]] void refuse(std::string_view why) const;
  // The same form.
  void warn(std::string_view why) const;
  // Throws TooMuchText if so much more text would pass the limit. count_text() then adds it.
  void check_text(std::int64_t more_bytes) const;
  void count_text(std::int64_t more_bytes) const;

  std::string name;
  std::string_view bytes;
  const ReadOptions& options;
  Usage& usage;
  int depth = 0;  // Within archives and mail.
};

// Reads a file that lies within another, in any format. Throws ReadError, also for one that is blank or lies
// too deep. It is defined in read.cpp, with the list of formats.
std::vector<Document> read_inner_file(const File& outer, std::string name, std::string_view bytes);

}  // namespace longreach::documents
