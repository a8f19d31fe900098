#include "models/input_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "models/error.h"

namespace longreach::models {
namespace {

[[noreturn]] void throw_unreadable(const std::filesystem::path& file, int error) {
  throw ModelError(fmt::format("cannot read {}: {}", file.string(), std::generic_category().message(error)));
}

}  // namespace

Descriptor::~Descriptor() {
  if (descriptor_ >= 0) close(descriptor_);
}

// Without O_NONBLOCK, opening a named pipe would wait for ever.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (descriptor_.get() < 0 || fstat(descriptor_.get(), &status) != 0) throw_unreadable(path_, errno);
  if (!S_ISREG(status.st_mode)) throw ModelError(fmt::format("{} is not a regular file", path_.string()));
  size_ = status.st_size;
}

// A program can set the time of modification back, but not that of the last change of status.
std::string InputFile::identity() const {
  struct stat status {};
  if (fstat(descriptor_.get(), &status) != 0) throw_unreadable(path_, errno);
  return fmt::format("{} {} {}.{} {}.{}\n", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

void InputFile::read(std::int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_.get(), out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_unreadable(path_, errno);
    if (count == 0) throw_damaged(path_, fmt::format("is cut off: it has no byte {}", offset));
    offset += count;
    out = out.subspan(count);
  }
}

std::string InputFile::read(std::int64_t offset, std::int64_t bytes) const {
  std::string text(bytes, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void InputFile::refuse_lfs_pointer() const {
  constexpr std::int64_t kMaxPointerBytes = 1024;
  if (size_ <= kMaxPointerBytes && read(0, size_).starts_with("version https://git-lfs.")) {
    throw ModelError(
        fmt::format("{} is a git-lfs pointer, not the file itself.\nInstall git-lfs and run `git lfs pull` "
                    "in its folder.",
                    path_.string()));
  }
}

std::string read_small_file(const std::filesystem::path& path) {
  constexpr std::int64_t kMaxBytes = 64 << 20;  // A vocabulary of 256,000 pieces takes under 5 MB.
  const InputFile file(path);
  file.refuse_lfs_pointer();
  if (file.size() > kMaxBytes) throw_damaged(path, fmt::format("is larger than {} MiB", kMaxBytes >> 20));
  return file.read(0, file.size());
}

void throw_damaged(const std::filesystem::path& file, std::string_view fault) {
  throw ModelError(fmt::format("{} {}.\nDelete it and download it again.", file.string(), fault));
}

}  // namespace longreach::models
