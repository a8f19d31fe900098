#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace longreach::models {

// Owns a file descriptor, or none if it is negative.
class Descriptor {
 public:
  explicit Descriptor(int descriptor) : descriptor_(descriptor) {}
  Descriptor(Descriptor&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor();

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

// One of a model's files, open for reading from any number of threads. Every failure is a ModelError that
// names the file.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const { return size_; }

  // As of now. It changes with any write to the file, and differs for a file that has taken its place.
  std::string identity() const;

  // Fills all of `out`.
  void read(std::int64_t offset, std::span<std::byte> out) const;
  std::string read(std::int64_t offset, std::int64_t bytes) const;

  // Throws if this is the stub that git leaves in place of a large file when git-lfs is not installed.
  void refuse_lfs_pointer() const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  std::int64_t size_ = 0;
};

// All of a file that holds a vocabulary, its merges or a template.
std::string read_small_file(const std::filesystem::path& path);

// Reports that the bytes of `file` are not what they should be, with the remedy.
[[noreturn]] void throw_damaged(const std::filesystem::path& file, std::string_view fault);

}  // namespace longreach::models
