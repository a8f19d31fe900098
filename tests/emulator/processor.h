#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tests/emulator/emulator.h"
#include "tests/emulator/error.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/races.h"
#include "tests/emulator/random.h"

// The card's shared memory, under the name that kernels declare.
[[gnu::visibility("default")]] alignas(16) extern unsigned char longreach_shared_memory[64 << 10];

namespace longreach::emulator {

struct Launch {
  cudaLaunchConfig_t config;
  const void* kernel;
  void (*invoke)(const void* closure);
  std::vector<uint4> closure;
  Memory::Time queued;
};

// Runs kernels on the calling thread, one block at a time, and checks all that they do. A thread of a block
// runs until it ends or has to wait. Only one that waits keeps its stack, so without barriers nothing
// switches.
class Processor {
 public:
  Processor(Memory& memory, const Settings& settings);

  // Throws Error at the kernel's first mistake.
  void run(const Launch& launch);
  bool swaps_mma_rows() const { return swaps_mma_rows_; }
  const std::set<std::string>& barriers_seen() const { return barriers_seen_; }

  // Set while this host thread runs a kernel, which calls the functions below.
  [[gnu::tls_model("initial-exec")]] static constinit inline thread_local Processor* running = nullptr;

  void sync_block(Site site);
  void sync_warp(unsigned mask, Site site);
  unsigned shuffle_xor(unsigned mask, unsigned value, unsigned lane_mask, unsigned width, Site site);
  // Calls `instruction` once for the warp, with the `operands` of each lane.
  void run_as_warp(void (*instruction)(void* const* lanes), void* operands, Site site);

  // A copy of 16 bytes to shared memory, which arrives only when its thread finishes its copies.
  void start_copy(void* to, const void* from, const void* code);
  void finish_copies(const void* code);

  // A block tells others of its results by a fence in each thread, a barrier, and an atomic in global memory.
  // The first and the last count as accesses to one word, so that they race if the barrier is missing.
  template <Access kAccess>
  void check_signal(const void* code) {
    check_shared<kAccess>(signal_offset(), sizeof(unsigned), code);
  }
  bool is_shared(const void* address) const { return shared_.holds(Range::of(address, 1)); }

  // For 16 aligned bytes, which must be in shared memory.
  template <Access kAccess>
  void check_shared_line(const void* address, const void* code) {
    if (!is_shared(address) || Range::of(address, 0).begin % sizeof(uint4) != 0)
      fail(cudaErrorMisalignedAddress, "expected 16 aligned bytes of shared memory", code);
    check<kAccess>(address, sizeof(uint4), code);
  }

  // `code` is the address of the instruction, for the description of an error.
  template <Access kAccess>
  [[gnu::always_inline]] void check(const void* address, std::size_t size, const void* code) {
    const auto begin = reinterpret_cast<std::uintptr_t>(address);
    const Range bytes{begin, begin + size};
    if (bytes.end < begin) [[unlikely]]
      return check_slowly(kAccess, address, size, code);
    if (shared_.holds(bytes)) {
      check_shared<kAccess>(begin - shared_.begin, size, code);
    } else if (!window_of(begin).holds(bytes) && !stack_.holds(bytes)) {
      check_slowly(kAccess, address, size, code);
    }
  }

  // Abandons the kernel.
  [[noreturn]] void fail(cudaError_t error, std::string description, const void* code = nullptr);

 private:
  using Context = void*;

  struct Thread {
    Context context;  // Null until it first waits.
    Range stack;
    uint3 index;
    std::vector<std::pair<void*, const void*>> copies;
  };

  // Threads that wait for the rest of their block or warp.
  struct Meeting {
    unsigned expected;
    unsigned arrived;
    Site site;
  };

  struct Warp {
    Meeting meeting;
    // A lane may offer its next value before another has taken the last, so shuffles alternate.
    unsigned round;
    unsigned values[2][kWarpSize];
    void* operands[kWarpSize];
  };

  std::size_t signal_offset() const { return (shared_.size() + 3) / 4 * 4; }
  void run_block();
  [[noreturn]] void run_threads();
  bool arrive(Meeting& meeting, Site site);
  void release_block();
  void release_warp(unsigned warp);
  void suspend();
  Context take_next();
  void enter(unsigned thread);
  void jump(Context to, Context& from);
  bool ignores(Site site) const;
  void note(Site site);
  void require_all_ended() const;
  [[noreturn]] void fail_at(Site site, const char* mistake);

  Range& window_of(std::uintptr_t address) { return windows_[(address >> Memory::kGranuleBits) % kWindows]; }
  void check_slowly(Access access, const void* address, std::size_t size, const void* code);
  // Out of line, so that the check of other memory saves no registers.
  template <Access kAccess>
  [[gnu::noinline]] void check_shared(std::size_t offset, std::size_t size, const void* code) {
    if (!races_.record<kAccess>(thread_, offset, size)) fail_race(kAccess, offset, code);
  }
  [[noreturn]] void fail_race(Access access, std::size_t offset, const void* code);
  static std::string describe_code(const void* code);

  static constexpr std::size_t kWindows = 256;

  // What the current thread may touch. The windows are a cache of Memory::open.
  unsigned thread_ = 0;
  Range shared_;
  Range stack_;
  Range constants_;
  Races races_;
  std::array<Range, kWindows> windows_;

  const Launch* launch_ = nullptr;
  Meeting block_{};
  std::array<Warp, kMostThreads / kWarpSize> warps_{};
  std::array<Thread, kMostThreads> threads_{};
  std::array<std::uint16_t, kMostThreads> ready_{};  // Last in, first out: a released warp runs ahead.
  unsigned ready_count_ = 0;
  Context host_ = nullptr;
  Context* leaving_ = nullptr;  // Where the context that was just left is to be kept.
  std::optional<Error> error_;
  std::vector<Site> sites_;

  Mapping stacks_;
  std::vector<Range> free_stacks_;
  std::size_t stacks_made_ = 0;

  Memory& memory_;
  Random random_;
  bool swaps_mma_rows_;
  std::string ignored_barrier_;
  int ignored_line_;
  std::set<std::string> barriers_seen_;
};

}  // namespace longreach::emulator
