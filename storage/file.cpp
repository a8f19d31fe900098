#include "storage/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace longreach::storage {
namespace {

std::error_code to_error(std::int64_t result) { return {static_cast<int>(-result), std::generic_category()}; }

std::error_code make_private_folders(const std::filesystem::path& path) {
  std::filesystem::path prefix;
  for (const std::filesystem::path& name : path) {
    prefix /= name;
    if (access(prefix.c_str(), F_OK) == 0) continue;
    if (mkdir(prefix.c_str(), S_IRWXU) != 0 && errno != EEXIST) return to_error(-errno);
  }
  return {};
}

int open_nameless(const Folder& folder) {
  const int flags = O_RDWR | O_EXCL | (folder.direct() ? O_DIRECT : 0);
  int result = folder.file_system().open(folder.path(), flags | O_TMPFILE);
  if (result != -EOPNOTSUPP && result != -EISDIR) return result;

  // This file system cannot make a file without a name.
  for (int attempt = 0;; ++attempt) {
    const std::filesystem::path path = folder.path() / fmt::format("segment-{}-{}", getpid(), attempt);
    result = folder.file_system().open(path, flags | O_CREAT);
    if (result == -EEXIST) continue;
    unlink(path.c_str());  // Even after a failure: O_DIRECT is refused only once the file is made.
    return result;
  }
}

}  // namespace

Folder::Folder(FileSystem& file_system, std::filesystem::path path, const Warn& warn)
    : file_system_(file_system), path_(std::move(path)) {
  if (const std::error_code error = make_private_folders(path_)) throw write_error(error);
  try {
    probe();
  } catch (const StoreError&) {
    direct_ = false;
    probe();
    if (warn) {
      warn(fmt::format("direct I/O does not work in {}, so the store goes through the page cache",
                       path_.string()));
    }
  }
}

// Some file systems accept O_DIRECT when a file is opened, and then fail every transfer.
void Folder::probe() const {
  const File file(*this);
  Sector sector{};
  if (const std::error_code error = file.write(sector.bytes, 0)) throw write_error(error);
  const iovec part{sector.bytes, sizeof sector.bytes};
  file.read({&part, 1}, 0);
}

StoreError Folder::write_error(std::error_code cause) const {
  const bool full = cause.value() == ENOSPC || cause.value() == EDQUOT;
  return StoreError(fmt::format("cannot write to the store in {}: {}\n{}", path_.string(), cause.message(),
                                full ? "Free some space there, or choose a larger disk with --store."
                                     : "Check that folder and its disk, or choose another with --store."));
}

StoreError Folder::read_error(std::error_code cause) const {
  return StoreError(
      fmt::format("cannot read from the store in {}: {}\nCheck that disk, or choose another with --store.",
                  path_.string(), cause.message()));
}

DamageError Folder::damage_error(std::string_view what) const {
  return DamageError(fmt::format(
      "the store in {} is damaged: {}\nRun again, and if it recurs choose another disk with --store.",
      path_.string(), what));
}

File::File(const Folder& folder) : folder_(folder), descriptor_(open_nameless(folder)) {
  if (descriptor_ < 0) throw folder.write_error(to_error(descriptor_));
}

File::~File() { close(descriptor_); }

std::error_code File::write(std::span<const std::byte> bytes, std::int64_t offset) const {
  while (!bytes.empty()) {
    const std::int64_t written = folder_.file_system().write(descriptor_, bytes, offset);
    if (written == -EINTR) continue;
    if (written <= 0) return to_error(written == 0 ? -ENOSPC : written);
    bytes = bytes.subspan(written);
    offset += written;
  }
  return {};
}

void File::read(std::span<const iovec> parts, std::int64_t offset) const {
  std::size_t done = 0;  // Of the first part.
  while (!parts.empty()) {
    const iovec rest{static_cast<std::byte*>(parts[0].iov_base) + done, parts[0].iov_len - done};
    const std::int64_t count =
        folder_.file_system().read(descriptor_, done == 0 ? parts : std::span(&rest, 1), offset);
    if (count == -EINTR) continue;
    if (count < 0) throw folder_.read_error(to_error(count));
    if (count == 0) throw folder_.damage_error("a file was cut short");
    offset += count;
    for (done += count; !parts.empty() && done >= parts[0].iov_len; parts = parts.subspan(1)) {
      done -= parts[0].iov_len;
    }
  }
}

}  // namespace longreach::storage
