#include "storage/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace longreach::storage {
namespace {

std::error_code to_error(std::int64_t result) { return {static_cast<int>(-result), std::generic_category()}; }

int open_nameless(const Folder& folder) {
  FileSystem& system = folder.file_system();
  const int flags = folder.page_flags() | O_EXCL;
  int result = system.open(folder.path(), flags | O_TMPFILE);
  if (result != -EOPNOTSUPP && result != -EISDIR) return result;

  // This file system cannot make a file without a name.
  for (int attempt = 0;; ++attempt) {
    const std::filesystem::path path = folder.path() / fmt::format("spill-{}-{}", getpid(), attempt);
    result = system.open(path, flags | O_CREAT);
    if (result == -EEXIST) continue;
    system.remove(path);  // Even after a failure: O_DIRECT is refused only once the file is made.
    return result;
  }
}

}  // namespace

File::File(const Folder& folder, int opened)
    : folder_(folder), descriptor_(static_cast<int>(folder.check(opened))) {}

File::File(const Folder& folder) : File(folder, open_nameless(folder)) {}

File::File(const Folder& folder, const std::filesystem::path& name, int flags)
    : File(folder, folder.file_system().open(folder.path() / name, flags)) {}

std::optional<File> File::open_if_present(const Folder& folder, const std::filesystem::path& name,
                                          int flags) {
  const int result = folder.file_system().open(folder.path() / name, flags);
  if (result == -ENOENT) return std::nullopt;
  return File(folder, result);
}

std::optional<File> File::open_for_update(const Folder& folder, const std::filesystem::path& name,
                                          int flags) try {
  return open_if_present(folder, name, flags | O_RDWR);
} catch (const StoreError& error) {
  if (!error.unwritable()) throw;
  return open_if_present(folder, name, flags & ~O_RDWR);
}

File File::in_ram(const Folder& folder) {
  const int descriptor = memfd_create("longreach-spill", MFD_CLOEXEC);
  return {folder, descriptor < 0 ? -errno : descriptor};
}

File::File(File&& other) noexcept
    : folder_(other.folder_), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) system().close(descriptor_);
}

std::error_code File::try_write(std::span<const std::byte> bytes, std::int64_t offset) const {
  while (!bytes.empty()) {
    const std::int64_t written = system().write(descriptor_, bytes, offset);
    if (written == -EINTR) continue;
    if (written <= 0) return to_error(written == 0 ? -ENOSPC : written);
    bytes = bytes.subspan(written);
    offset += written;
  }
  return {};
}

void File::write(std::span<const std::byte> bytes, std::int64_t offset) const {
  if (const std::error_code error = try_write(bytes, offset)) throw folder_.write_error(error);
}

void File::read(std::span<const iovec> parts, std::int64_t offset) const {
  std::size_t done = 0;  // Of the first part.
  // What cannot be read counts as damaged and may be dropped, so one failure is not enough.
  bool retried = false;
  while (!parts.empty()) {
    const iovec rest{static_cast<std::byte*>(parts[0].iov_base) + done, parts[0].iov_len - done};
    const std::int64_t count = system().read(descriptor_, done == 0 ? parts : std::span(&rest, 1), offset);
    if (count == -EINTR || (count < 0 && !std::exchange(retried, true))) continue;
    if (count < 0) throw folder_.read_error(to_error(count));
    if (count == 0) throw folder_.damage_error("a file was cut short");
    offset += count;
    for (done += count; !parts.empty() && done >= parts[0].iov_len; parts = parts.subspan(1)) {
      done -= parts[0].iov_len;
    }
  }
}

void File::read(std::span<std::byte> bytes, std::int64_t offset) const {
  const iovec part{bytes.data(), bytes.size()};
  if (!bytes.empty()) read({&part, 1}, offset);
}

}  // namespace longreach::storage
