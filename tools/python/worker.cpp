#include "tools/python/worker.h"

#include <csignal>
#include <utility>

#include "tools/process.h"

namespace longreach::tools::python {
namespace {

constexpr const char* kClosed = "the conversation is closed. Make a new one.";

// The engine's threads inherit this. A fault must still reach its handler.
void block_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&signals, fault);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

Json nothing() { return nullptr; }

}  // namespace

Worker::Worker() : thread_([this] { serve(); }) {}

Worker::~Worker() {
  const std::scoped_lock lock(mutex_);
  for (const auto& call : calls_) call->cancel(kClosed);
  closed_ = true;
  submitted_.notify_one();
}

std::shared_ptr<Call> Worker::submit(Call::Work work) {
  const std::scoped_lock lock(mutex_);
  if (closed_) throw Misuse(kClosed);
  for (const auto& call : calls_) call->make_way();
  submitted_.notify_one();
  return calls_.emplace_back(std::make_shared<Call>(std::move(work)));
}

std::shared_ptr<Call> Worker::close(Call::Work last) {
  const std::scoped_lock lock(mutex_);
  auto closing = std::make_shared<Call>(closed_ ? nothing : std::move(last), true);
  if (std::exchange(closed_, true)) {
    closing->run();
    return closing;
  }
  for (const auto& call : calls_) call->cancel(kClosed);
  submitted_.notify_one();
  return calls_.emplace_back(std::move(closing));
}

bool Worker::closed() const {
  const std::scoped_lock lock(mutex_);
  return closed_;
}

void Worker::serve() {
  block_signals();
  const InterruptCheck interrupts([this] { call().check(); });
  for (std::unique_lock lock(mutex_);; calls_.pop_front()) {
    submitted_.wait(lock, [&] { return closed_ || !calls_.empty(); });
    if (calls_.empty()) return;
    running_ = calls_.front().get();
    lock.unlock();
    running_->run();
    lock.lock();
  }
}

}  // namespace longreach::tools::python
