#include "memory/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <mutex>
#include <new>
#include <utility>

#include "kernels/tensor.h"

namespace longreach::memory {
namespace {

// It is resident twice for a moment, within the RAM that a plan has for loading.
constexpr std::int64_t kCopiedBytes = 2 * kHugePageBytes;
// The system makes a writer wait 45 s at most, unless /proc/sys/fs/lease-break-time says otherwise.
constexpr std::chrono::milliseconds kLeaseCheck{50};

// Null if there is no memory.
std::byte* map_aligned(std::int64_t size) {
  void* const all = mmap(nullptr, size + kHugePageBytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (all == MAP_FAILED) return nullptr;
  const auto before = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(all) % kHugePageBytes);
  std::byte* const start = static_cast<std::byte*>(all) + before;
  if (before > 0) munmap(all, before);
  munmap(start + size, kHugePageBytes - before);
  madvise(start, size, MADV_HUGEPAGE);
  return start;
}

}  // namespace

kernels::Buffer map_huge_pages(std::int64_t size) {
  size = kernels::round_up(size, kHugePageBytes);
  std::byte* const start = map_aligned(size);
  if (start == nullptr) throw std::bad_alloc();
  return {start, static_cast<std::size_t>(size), [size](std::byte* data) { munmap(data, size); }};
}

void reset_pages(std::span<std::byte> memory) {
  if (mmap(memory.data(), memory.size(), PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED)
    throw std::bad_alloc();
  madvise(memory.data(), memory.size(), MADV_HUGEPAGE);
}

std::unique_ptr<MappedFile> MappedFile::map(std::shared_ptr<const storage::File> file,
                                            std::span<std::byte> memory, std::chrono::milliseconds stay) {
  const int descriptor = file->descriptor();
  // The lease's signal would be SIGIO, which ends a process. This one is ignored unless it is handled.
  if (fcntl(descriptor, F_SETSIG, SIGURG) == 0 && fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0 &&
      file->size() >= std::ssize(memory) &&
      mmap(memory.data(), memory.size(), PROT_READ, MAP_SHARED | MAP_FIXED, descriptor, 0) != MAP_FAILED) {
    madvise(memory.data(), memory.size(), MADV_HUGEPAGE);
    // Before Linux 5.14 this fails for any file.
    if (fetch(memory.first(kHugePageBytes)))
      return std::unique_ptr<MappedFile>(new MappedFile(std::move(file), memory, stay));
  }
  reset_pages(memory);
  fcntl(descriptor, F_SETLEASE, F_UNLCK);
  return nullptr;
}

MappedFile::MappedFile(std::shared_ptr<const storage::File> file, std::span<std::byte> memory,
                       std::chrono::milliseconds stay)
    : file_(std::move(file)),
      memory_(memory),
      mapped_bytes_(std::ssize(memory)),
      watcher_([this, stay](const std::stop_token& stop) { watch(stop, stay); }) {}

bool MappedFile::fetch(std::span<std::byte> part) {
  return madvise(part.data(), part.size(), MADV_POPULATE_READ) == 0;
}

void MappedFile::watch(const std::stop_token& stop, std::chrono::milliseconds stay) {
  const auto end = std::chrono::steady_clock::now() + stay;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (mapped_bytes_ > 0 && !stop.stop_requested()) {
    const bool due =
        std::chrono::steady_clock::now() >= end || fcntl(file_->descriptor(), F_GETLEASE) != F_RDLCK;
    if (!due || !copy_next()) stopped.wait_for(lock, stop, kLeaseCheck, [] { return false; });
  }
  fcntl(file_->descriptor(), F_SETLEASE, F_UNLCK);
  file_.reset();
}

// mremap puts the copy in place in one step, so no reader finds a gap.
bool MappedFile::copy_next() {
  const std::span<std::byte> rest = memory_.last(mapped_bytes_);
  const std::span<std::byte> part = rest.first(std::min(kCopiedBytes, std::ssize(rest)));
  std::byte* const copy = fetch(part) ? map_aligned(std::ssize(part)) : nullptr;
  if (copy == nullptr) return false;
  std::memcpy(copy, part.data(), part.size());
  if (mremap(copy, part.size(), part.size(), MREMAP_MAYMOVE | MREMAP_FIXED, part.data()) == MAP_FAILED) {
    munmap(copy, part.size());
    return false;
  }
  mapped_bytes_ -= std::ssize(part);
  return true;
}

}  // namespace longreach::memory
