#include "storage/file_system.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "storage/read_queue.h"

namespace longreach::storage {
namespace {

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
  return or_errno(::open(path.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

std::int64_t FileSystem::write(int descriptor, std::span<const std::byte> bytes, std::int64_t offset) {
  return or_errno(pwrite(descriptor, bytes.data(), bytes.size(), offset));
}

std::int64_t FileSystem::read(int descriptor, std::span<const iovec> parts, std::int64_t offset) {
  return or_errno(preadv(descriptor, parts.data(), static_cast<int>(parts.size()), offset));
}

std::unique_ptr<ReadQueue> FileSystem::open_ring() { return make_ring_queue(); }

}  // namespace longreach::storage
