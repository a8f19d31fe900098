#include "storage/file_system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <limits>
#include <system_error>

#include "storage/read_queue.h"

namespace longreach::storage {
namespace {

// They are set again after creation, since a umask can take away the owner's own rights. A file system that
// has no modes refuses that, and is used all the same.
constexpr mode_t kFileMode = S_IRUSR | S_IWUSR;
constexpr mode_t kFolderMode = S_IRWXU;

template <class Result>
Result or_errno(Result result) {
  return result < 0 ? -errno : result;
}

}  // namespace

FileSystem& FileSystem::real() {
  static FileSystem file_system;
  return file_system;
}

int FileSystem::open(const std::filesystem::path& path, int flags) {
  const int result = or_errno(::open(path.c_str(), flags | O_CLOEXEC, kFileMode));
  if (result >= 0 && (flags & O_CREAT) != 0) fchmod(result, kFileMode);
  return result;
}

void FileSystem::close(int descriptor) { ::close(descriptor); }

std::int64_t FileSystem::write(int descriptor, std::span<const std::byte> bytes, std::int64_t offset) {
  return or_errno(pwrite(descriptor, bytes.data(), bytes.size(), offset));
}

std::int64_t FileSystem::read(int descriptor, std::span<const iovec> parts, std::int64_t offset) {
  return or_errno(preadv(descriptor, parts.data(), static_cast<int>(parts.size()), offset));
}

std::int64_t FileSystem::size(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) < 0 ? -errno : status.st_size;
}

int FileSystem::resize(int descriptor, std::int64_t size) { return or_errno(ftruncate(descriptor, size)); }

int FileSystem::sync(int descriptor) { return or_errno(fsync(descriptor)); }

int FileSystem::make_folder(const std::filesystem::path& path) {
  const int result = or_errno(mkdir(path.c_str(), kFolderMode));
  if (result == 0) chmod(path.c_str(), kFolderMode);
  return result;
}

int FileSystem::list(const std::filesystem::path& folder, std::vector<std::string>& names) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return -error.value();
}

int FileSystem::rename(const std::filesystem::path& from, const std::filesystem::path& to) {
  return or_errno(::rename(from.c_str(), to.c_str()));
}

int FileSystem::remove(const std::filesystem::path& path) { return or_errno(::remove(path.c_str())); }

int FileSystem::lock(int descriptor) { return or_errno(flock(descriptor, LOCK_EX | LOCK_NB)); }

int FileSystem::hold(int descriptor, std::int64_t bytes) {
  struct flock range = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = bytes};
  struct flock rest = {.l_type = F_UNLCK, .l_whence = SEEK_SET, .l_start = bytes, .l_len = 0};
  if (fcntl(descriptor, F_OFD_SETLK, &range) < 0) return -errno;
  return or_errno(fcntl(descriptor, F_OFD_SETLK, &rest));
}

// The system names any one lock that is in the way, so ask again from where that one ends.
std::int64_t FileSystem::held(int descriptor) {
  for (std::int64_t end = 0;;) {
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = end, .l_len = 0};
    if (fcntl(descriptor, F_OFD_GETLK, &range) < 0) return -errno;
    if (range.l_type == F_UNLCK) return end;
    if (range.l_len == 0) return std::numeric_limits<std::int64_t>::max();
    end = range.l_start + range.l_len;
  }
}

std::unique_ptr<ReadQueue> FileSystem::open_ring() { return make_ring_queue(); }

}  // namespace longreach::storage
