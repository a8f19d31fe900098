#include "tools/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <string>
#include <utility>

namespace longreach::tools {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<bool> terminated = false;
std::atomic<bool> patient = false;
static_assert(std::atomic<bool>::is_always_lock_free, "a signal handler uses them");
thread_local const std::function<void()>* own_check = nullptr;

void on_interrupt(int signal) {
  if (signal != SIGINT) terminated = true;
  if (signal == SIGHUP) return;  // A terminal that closes may send it twice.
  if (interrupted.exchange(true) && (terminated || !patient)) _exit(kInterruptedStatus);
}

// 0 if the system does not say.
std::int64_t status_bytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (std::int64_t kib = 0; word == key && status >> kib) return kib * 1024;
  }
  return 0;
}

}  // namespace

void prepare_process() {
  // A closed standard descriptor would go to the next file opened, and answers would land in the store.
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  struct sigaction action {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // Under nohup it stays ignored.
  if (struct sigaction hang_up{}; sigaction(SIGHUP, nullptr, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
    sigaction(SIGHUP, &action, nullptr);
  // These become errors of the write that raised them, so that destructors run.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // A text has a segment file open for each place at which it parts from an earlier version of itself.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

bool is_interrupted() { return interrupted || terminated; }

void check_interrupt() {
  if (own_check != nullptr) return (*own_check)();
  if (is_interrupted()) throw Interrupted();
}

InterruptCheck::InterruptCheck(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(own_check, &check_)) {}

InterruptCheck::~InterruptCheck() { own_check = outer_; }

bool was_terminated() { return terminated; }

bool dismiss_interrupt() {
  if (!terminated) interrupted = false;
  return !terminated;
}

PatientCtrlC::PatientCtrlC(bool active) { patient = active; }

PatientCtrlC::~PatientCtrlC() { patient = false; }

void wait_for(int descriptor, short events) {
  // The signal may go to another thread, or come just before poll() does; the time-out covers both.
  constexpr int kMilliseconds = 100;
  pollfd request{descriptor, events, 0};
  do {
    check_interrupt();
  } while (poll(&request, 1, kMilliseconds) <= 0);
}

void print(std::string_view text) {
  while (!text.empty()) {
    wait_for(STDOUT_FILENO, POLLOUT);
    // A pipe that polls ready takes PIPE_BUF bytes without blocking.
    const ssize_t written = write(STDOUT_FILENO, text.data(), std::min<std::size_t>(text.size(), PIPE_BUF));
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EPIPE) {
      throw OutputClosed();
    } else if (errno != EINTR && errno != EAGAIN) {
      throw std::runtime_error(
          fmt::format("cannot write to standard output: {}. Free some space, or send it elsewhere.",
                      std::strerror(errno)));
    }
  }
}

int terminal_width(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

std::int64_t resident_bytes() { return status_bytes("VmRSS:"); }

std::int64_t peak_resident_bytes() {
  // getrusage() comes second because its peak survives exec, and so may be the parent's.
  if (const std::int64_t peak = status_bytes("VmHWM:"); peak > 0) return peak;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * std::int64_t{1024};
}

}  // namespace longreach::tools
