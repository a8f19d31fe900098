#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "models/hub/http.h"
#include "models/input_file.h"

namespace longreach::models {

inline constexpr std::size_t kMd5Digits = 32;
inline constexpr std::size_t kSha1Digits = 40;
inline constexpr std::size_t kSha256Digits = 64;

// Whether `text` is that many lower-case hexadecimal digits, and so also safe as a file's name.
bool is_hash(std::string_view text, std::size_t digits);

// An ETag as the name of a blob. One that is no checksum tells only the versions of one file apart, so its
// name is made from the file's `place` too.
std::string blob_name(const std::string& etag, const std::string& place);

// The contents of one file on the hub. The etag is its SHA-256 if it is kept in LFS, else git's SHA-1. A
// mirror may give its MD5, or no checksum at all.
struct Blob {
  std::string etag;  // As blob_name() gives it.
  std::int64_t size = 0;

  // Reads all of `file`; false if there is none. Without a checksum, its size decides.
  bool matches(const std::filesystem::path& file, const Tick& tick) const;
};

// A download in progress, which outlasts the process. Its owner must hold the blob's lock.
class PartialBlob {
 public:
  // Goes on from an earlier download if there is one. Throws ModelError if the rest will not fit on the disk.
  PartialBlob(const std::filesystem::path& destination, Blob blob);

  std::int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();

  // Moves the file to its destination if it is the blob, and otherwise clears it.
  bool finish(const Tick& tick);

 private:
  std::filesystem::path destination_;
  std::filesystem::path path_;
  Blob blob_;
  Descriptor descriptor_;
  std::int64_t size_ = 0;
};

[[noreturn]] void throw_unwritable(const std::filesystem::path& path, int error);

}  // namespace longreach::models
