#pragma once

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "storage/file_system.h"
#include "storage/read_queue.h"

namespace longreach::test {

// The real file system, with the faults that a test turns on.
class FaultyFileSystem : public storage::FileSystem {
 public:
  int ring_error = 0;
  bool refuse_nameless = false;
  bool refuse_direct_open = false;
  bool refuse_direct_writes = false;
  std::atomic<bool> stutter = false;  // Every other transfer is interrupted, and the rest move one sector.
  std::atomic<int> read_error = 0;
  std::atomic<int> write_error = ENOSPC;
  std::atomic<int> writes_until_error = -1;

  std::atomic<int> writes = 0;
  std::atomic<int> last_descriptor = -1;

  // Those of pages, and not those that are made under the store's lock.
  void hold_writes() { held_ = true; }
  void release_writes() {
    held_ = false;
    held_.notify_all();
  }

  int open(const std::filesystem::path& path, int flags) override {
    if (refuse_nameless && (flags & O_TMPFILE) == O_TMPFILE) return -EOPNOTSUPP;
    if (refuse_direct_open && (flags & O_DIRECT) != 0) return -EINVAL;
    return last_descriptor = FileSystem::open(path, flags);
  }

  std::int64_t write(int descriptor, std::span<const std::byte> bytes, std::int64_t offset) override {
    if (bytes.size() % storage::kSectorBytes == 0) held_.wait(true);
    ++writes;
    if (refuse_direct_writes && (fcntl(descriptor, F_GETFL) & O_DIRECT) != 0) return -EINVAL;
    if (writes_until_error-- == 0) return -write_error;
    if (interrupted()) return -EINTR;
    return FileSystem::write(descriptor, stutter ? bytes.first(storage::kSectorBytes) : bytes, offset);
  }

  std::int64_t read(int descriptor, std::span<const iovec> parts, std::int64_t offset) override {
    if (read_error != 0) return -read_error;
    if (interrupted()) return -EINTR;
    const iovec sector{parts[0].iov_base, storage::kSectorBytes};
    return FileSystem::read(descriptor, stutter ? std::span(&sector, 1) : parts, offset);
  }

  std::unique_ptr<storage::ReadQueue> open_ring() override {
    if (ring_error != 0) throw std::system_error(ring_error, std::generic_category());
    return std::make_unique<Ring>(*this, FileSystem::open_ring());
  }

 private:
  // Takes back what a read brought, as if it had met the same faults.
  class Ring : public storage::ReadQueue {
   public:
    Ring(FaultyFileSystem& faults, std::unique_ptr<ReadQueue> real)
        : faults_(faults), real_(std::move(real)) {}

    void push(const storage::Read& read) override { real_->push(read); }
    void submit() override { real_->submit(); }
    storage::Completion wait() override {
      const storage::Completion completion = real_->wait();
      if (faults_.read_error == 0 && !faults_.stutter) return completion;
      const iovec& last = completion.read->parts.back();
      std::fill_n(static_cast<char*>(last.iov_base), last.iov_len, '?');
      if (faults_.read_error != 0) return {completion.read, -faults_.read_error};
      const std::int64_t partial = completion.result - static_cast<std::int64_t>(last.iov_len);
      return {completion.read, faults_.interrupted() ? -EINTR : partial};
    }

   private:
    FaultyFileSystem& faults_;
    std::unique_ptr<ReadQueue> real_;
  };

  bool interrupted() { return stutter && ++transfers_ % 2 == 0; }

  std::atomic<bool> held_ = false;
  std::atomic<int> transfers_ = 0;
};

// Counts warnings by subject, since the machine under test may have fall-backs of its own.
class Warnings {
 public:
  storage::Warn sink() {
    return [this](std::string_view text) { texts_.emplace_back(text); };
  }
  std::int64_t about(std::string_view subject) const {
    return std::ranges::count_if(texts_,
                                 [&](const std::string& text) { return text.find(subject) != text.npos; });
  }

 private:
  std::vector<std::string> texts_;
};

// Whether `action` throws an `Error` whose message has all of `words`.
template <class Error, class Action>
bool throws_with(const Action& action, std::initializer_list<std::string_view> words) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view text = error.what();
    return std::ranges::all_of(words, [&](std::string_view word) { return text.find(word) != text.npos; });
  }
  return false;
}

}  // namespace longreach::test
