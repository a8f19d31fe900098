#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string_view>

namespace longreach::tools {

// The user pressed Ctrl-C, or the process got SIGTERM or SIGHUP.
struct Interrupted : std::exception {};
// Whoever read standard output has gone, as `head` does.
struct OutputClosed : std::exception {};

// Call once, before any file is opened or thread started. From then on a first SIGINT or SIGTERM makes
// check_interrupt() throw, and a second ends the process at once. SIGHUP counts as a first SIGTERM.
void prepare_process();
constexpr int kInterruptedStatus = 130;

bool is_interrupted();
void check_interrupt();
// Whether that came of SIGTERM.
bool was_terminated();
// Lets the process go on after Interrupted, and returns true, unless that came of SIGTERM.
bool dismiss_interrupt();

// While one lives, check_interrupt() on its thread calls `check`, which may throw, and heeds no signal.
class InterruptCheck {
 public:
  explicit InterruptCheck(std::function<void()> check);
  InterruptCheck(const InterruptCheck&) = delete;
  InterruptCheck& operator=(const InterruptCheck&) = delete;
  ~InterruptCheck();

 private:
  std::function<void()> check_;
  const std::function<void()>* outer_;
};

// While one lives that is `active`, no second Ctrl-C ends the process.
class PatientCtrlC {
 public:
  explicit PatientCtrlC(bool active);
  PatientCtrlC(const PatientCtrlC&) = delete;
  PatientCtrlC& operator=(const PatientCtrlC&) = delete;
  ~PatientCtrlC();
};

// Waits for poll() `events` on a descriptor, and throws Interrupted sooner than wait for ever.
void wait_for(int descriptor, short events);

// Writes to standard output, unbuffered. Throws OutputClosed, Interrupted or std::runtime_error.
void print(std::string_view text);

// The columns of the terminal that a descriptor leads to, or 0 if it leads elsewhere.
int terminal_width(int descriptor);

std::int64_t resident_bytes();
std::int64_t peak_resident_bytes();

}  // namespace longreach::tools
