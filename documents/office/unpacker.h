#pragma once

#include <memory>

#include "documents/file.h"

struct archive;
struct archive_entry;

namespace longreach::documents {

// A limit on expansion was passed. Unlike an unreadable member, it ends the reading of the archives around
// it.
struct ExpandsTooFar : ReadError {
  using ReadError::ReadError;
};

// Goes once through the members of an archive. A compressed file has one. The file must outlive it.
// It polls, counts what it unpacks, and throws ReadError.
class Unpacker {
 public:
  explicit Unpacker(const File& file);

  // Moves to the next member, if there is one.
  bool next();

  bool is_zip() const;
  bool is_compressed_file() const;

  // Of the member. The name is UTF-8.
  std::string name() const;
  bool is_folder() const;
  bool is_plain_file() const;
  bool is_encrypted() const;
  // 0 where the archive does not say.
  std::int64_t declared_size() const;

  // The member's next bytes, valid until the next call. None at its end.
  std::string_view read();
  // The rest of them.
  std::string read_all();

 private:
  void open();
  [[noreturn]] void fail() const;
  void check_expansion(std::int64_t more_bytes) const;

  const File& file_;
  std::unique_ptr<::archive, int (*)(::archive*)> archive_;
  archive_entry* entry_ = nullptr;
  bool may_be_tar_ = true;
  std::string buffer_;
  std::int64_t members_ = 0;
  std::int64_t unpacked_ = 0;
  std::int64_t unread_ = 0;  // Of the member's declared size.
};

// Adds to what the outermost file has unpacked. Throws ExpandsTooFar.
void count_unpacked(const File& file, std::int64_t bytes);

// Throws ExpandsTooFar if a reader may not hold so much in one buffer, which may be copied as it grows.
void check_memory(const File& file, std::int64_t bytes);

}  // namespace longreach::documents
