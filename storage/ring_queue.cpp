#include <fmt/core.h>
#include <liburing.h>

#include <cerrno>
#include <system_error>

#include "storage/read_queue.h"

namespace longreach::storage {
namespace {

// No buffer is registered, since that would lock the pools in memory and count against RLIMIT_MEMLOCK. With
// at most kDepth reads outstanding, neither the submission nor the completion ring can fill.
class RingQueue final : public ReadQueue {
 public:
  RingQueue() {
    int result = io_uring_queue_init(kDepth, &ring_, 0);
    if (result < 0) throw std::system_error(-result, std::generic_category());

    // A sandbox may grant the ring and refuse the call that enters it.
    io_uring_prep_nop(io_uring_get_sqe(&ring_));
    ++outstanding_;
    Completion completion;
    result = reap(completion);
    if (result < 0) {
      io_uring_queue_exit(&ring_);
      throw std::system_error(-result, std::generic_category());
    }
  }
  RingQueue(const RingQueue&) = delete;
  RingQueue& operator=(const RingQueue&) = delete;

  // Closing a ring does not wait for its reads, which could then land in memory that has been freed.
  ~RingQueue() override {
    Completion completion;
    while (outstanding_ > 0 && reap(completion) == 0) continue;
    io_uring_queue_exit(&ring_);
  }

  void push(const Read& read) override {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    io_uring_prep_readv(entry, read.file->descriptor(), read.parts.data(), read.parts.size(), read.offset);
    io_uring_sqe_set_data(entry, const_cast<Read*>(&read));
    ++outstanding_;
  }

  // Entries that the kernel does not take stay in the ring, and wait() offers them again.
  void submit() override { io_uring_submit(&ring_); }

  Completion wait() override {
    Completion completion;
    if (const int result = reap(completion); result < 0) {
      throw StoreError(fmt::format("cannot read from the store, since io_uring failed: {}\nRun again.",
                                   std::generic_category().message(-result)));
    }
    return completion;
  }

 private:
  // Returns 0, or -errno.
  int reap(Completion& completion) {
    io_uring_cqe* entry = nullptr;
    while (io_uring_peek_cqe(&ring_, &entry) != 0) {
      const int result = io_uring_submit_and_wait(&ring_, 1);
      if (result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY) return result;
    }
    completion = {static_cast<const Read*>(io_uring_cqe_get_data(entry)), entry->res};
    io_uring_cqe_seen(&ring_, entry);
    --outstanding_;
    return 0;
  }

  io_uring ring_{};
  std::int64_t outstanding_ = 0;
};

}  // namespace

std::unique_ptr<ReadQueue> make_ring_queue() { return std::make_unique<RingQueue>(); }

}  // namespace longreach::storage
