// The order in which a kernel's threads run, and how they meet.

#include "tests/emulator/processor.h"

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <cstdlib>
#include <cstring>
#include <numeric>

alignas(16) unsigned char longreach_shared_memory[64 << 10];

namespace longreach::emulator {

// The writable side of the indices, which kernels know as constants.
#pragma GCC visibility push(default)
uint3 thread_index asm("threadIdx");
uint3 block_index asm("blockIdx");
dim3 block_size asm("blockDim");
dim3 grid_size asm("gridDim");
#pragma GCC visibility pop

namespace {

// Boost's fiber class ends a suspended fiber by an exception, which cannot pass through the compiler's hooks.
namespace fiber = boost::context::detail;

constexpr std::size_t kStackBytes = 128 << 10;
constexpr std::size_t kStackSpacing = kStackBytes + (64 << 10);  // The gap faults.

uint3 index_in(dim3 size, std::uint64_t number) {
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

std::string name_of(Site site) {
  const char* slash = std::strrchr(site.file, '/');
  return fmt::format("{}:{}", slash != nullptr ? slash + 1 : site.file, site.line);
}

}  // namespace

Processor::Processor(Memory& memory, const Settings& settings)
    : memory_(memory),
      random_(~settings.seed),
      swaps_mma_rows_(settings.swaps_mma_rows),
      ignored_barrier_(settings.ignored_barrier.substr(settings.ignored_barrier.rfind('/') + 1)),
      ignored_line_(ignored_barrier_.empty()
                        ? 0
                        : std::stoi(ignored_barrier_.substr(ignored_barrier_.rfind(':') + 1))) {}

void Processor::run(const Launch& launch) {
  launch_ = &launch;
  grid_size = launch.config.gridDim;
  block_size = launch.config.blockDim;
  const unsigned threads = block_size.x * block_size.y * block_size.z;
  block_ = {.expected = threads};
  for (unsigned first = 0; first < threads; first += kWarpSize)
    warps_[first / kWarpSize].meeting = {.expected = std::min(kWarpSize, threads - first)};
  for (unsigned thread = 0; thread < threads; ++thread) threads_[thread].index = index_in(block_size, thread);

  if (!stacks_) stacks_ = reserve_addresses(kMostThreads * kStackSpacing);
  for (; stacks_made_ < threads; ++stacks_made_) {
    Range stack = Range::of(stacks_.get() + (stacks_made_ + 1) * kStackSpacing - kStackBytes, kStackBytes);
    allow(stack, true);
    stack.end -= stacks_made_ * 320 % 4096;  // Or all stacks would compete for the same lines of the cache.
    free_stacks_.push_back(stack);
  }

  shared_ = Range::of(longreach_shared_memory, launch.config.dynamicSmemBytes);
  races_.start_kernel(signal_offset() + sizeof(unsigned));
  windows_.fill({});
  constants_ = {};
  sites_.clear();

  // A stride with no factor in common with the count visits each block once.
  const std::uint64_t blocks = std::uint64_t{grid_size.x} * grid_size.y * grid_size.z;
  std::uint64_t stride = random_.below(~0U) % blocks;
  while (std::gcd(stride, blocks) != 1) ++stride;
  for (std::uint64_t done = 0, block = random_.below(~0U); done < blocks; ++done) {
    block = (block + stride) % blocks;
    block_index = index_in(grid_size, block);
    run_block();
  }
}

void Processor::run_block() {
  std::memset(shared_.data(), kPoison, shared_.size());
  for (unsigned thread = 0; thread < block_.expected; ++thread) {
    threads_[thread].context = nullptr;
    threads_[thread].copies.clear();
  }
  release_block();
  running = this;
  jump(take_next(), host_);
  running = nullptr;
  if (error_) throw Error(*error_);
  require_all_ended();
}

// Nothing can run any more, so a thread that still waits would wait for ever.
void Processor::require_all_ended() const {
  const auto require_empty = [](const Meeting& meeting, const char* group) {
    if (meeting.arrived == 0) return;
    throw Error{cudaErrorLaunchFailure,
                fmt::format("{}: only {} of the {} threads of a {} arrived, in block ({}, {}, {})",
                            name_of(meeting.site), meeting.arrived, meeting.expected, group, block_index.x,
                            block_index.y, block_index.z)};
  };
  for (unsigned warp = 0; warp * kWarpSize < block_.expected; ++warp)
    require_empty(warps_[warp].meeting, "warp");
  require_empty(block_, "block");
}

// The life of a fiber: it runs threads for as long as the next one has yet to start.
void Processor::run_threads() {
  for (;;) {
    launch_->invoke(launch_->closure.data());
    if (ready_count_ == 0 || threads_[ready_[ready_count_ - 1]].context != nullptr) break;
    enter(ready_[--ready_count_]);
  }
  free_stacks_.push_back(stack_);
  Context ended = nullptr;
  jump(take_next(), ended);
  std::abort();
}

inline void Processor::enter(unsigned thread) {
  thread_ = thread;
  thread_index = threads_[thread].index;
}

inline void Processor::jump(Context to, Context& from) {
  leaving_ = &from;
  const fiber::transfer_t back = fiber::jump_fcontext(to, this);
  *leaving_ = back.fctx;
}

// Makes the next ready thread the current one. If there is none, it is the host's turn.
inline Processor::Context Processor::take_next() {
  if (ready_count_ == 0) return host_;
  enter(ready_[--ready_count_]);
  if (const Thread& thread = threads_[thread_]; thread.context != nullptr) {
    stack_ = thread.stack;
    return thread.context;
  }
  stack_ = free_stacks_.back();
  free_stacks_.pop_back();
  return fiber::make_fcontext(stack_.data() + stack_.size(), stack_.size(), [](fiber::transfer_t from) {
    *running->leaving_ = from.fctx;
    running->run_threads();
  });
}

inline void Processor::suspend() {
  if (ready_count_ > 0 && ready_[ready_count_ - 1] == thread_) {
    --ready_count_;
    return;
  }
  Thread& self = threads_[thread_];
  self.stack = stack_;
  jump(take_next(), self.context);
}

// Returns true for the last to arrive.
inline bool Processor::arrive(Meeting& meeting, Site site) {
  if (meeting.arrived == 0) meeting.site = site;
  if (meeting.site != site) [[unlikely]]
    fail(cudaErrorLaunchFailure,
         fmt::format("threads diverge, to {} and {}", name_of(meeting.site), name_of(site)));
  if (++meeting.arrived < meeting.expected) return false;
  meeting.arrived = 0;
  return true;
}

void Processor::release_block() {
  races_.order_block();
  const unsigned warps = (block_.expected + kWarpSize - 1) / kWarpSize;
  const unsigned first = random_.below(warps);
  const unsigned step = random_.below(2) == 0 ? 1 : warps - 1;
  for (unsigned i = 0; i < warps; ++i) release_warp((first + i * step) % warps);
}

void Processor::release_warp(unsigned warp) {
  const unsigned lanes = warps_[warp].meeting.expected;
  const unsigned first = random_.below(kWarpSize);
  const unsigned step = random_.below(kWarpSize) | 1U;
  unsigned count = ready_count_;
  for (unsigned i = 0; i < kWarpSize; ++i) {
    const unsigned lane = (first + i * step) % kWarpSize;
    if (lane < lanes) ready_[count++] = warp * kWarpSize + lane;
  }
  ready_count_ = count;
}

inline bool Processor::ignores(Site site) const {
  return site.line == ignored_line_ && name_of(site) == ignored_barrier_;
}

void Processor::note(Site site) {
  if (std::ranges::find(sites_, site) != sites_.end()) return;
  sites_.push_back(site);
  barriers_seen_.insert(name_of(site));
}

void Processor::fail_at(Site site, const char* mistake) {
  fail(cudaErrorLaunchFailure, fmt::format("{}: {}", name_of(site), mistake));
}

inline void Processor::sync_block(Site site) {
  if (ignores(site)) return;
  if (arrive(block_, site)) {
    note(site);
    release_block();
  }
  suspend();
}

inline void Processor::sync_warp(unsigned mask, Site site) {
  if (ignores(site)) return;
  if (mask != ~0U) fail_at(site, "only the full mask is emulated");
  const unsigned warp = thread_ / kWarpSize;
  if (arrive(warps_[warp].meeting, site)) {
    note(site);
    races_.order_warp(warp);
    release_warp(warp);
  }
  suspend();
}

inline unsigned Processor::shuffle_xor(unsigned mask, unsigned value, unsigned lane_mask, unsigned width,
                                       Site site) {
  Warp& warp = warps_[thread_ / kWarpSize];
  if (mask != ~0U || warp.meeting.expected != kWarpSize)
    fail_at(site, "a shuffle needs a full mask and warp");
  if (lane_mask >= kWarpSize || width - 1 >= kWarpSize || (width & (width - 1)) != 0)
    fail_at(site, "a shuffle has a bad lane mask or width");
  const unsigned lane = thread_ % kWarpSize;
  // A lane may read from its own group of `width` or an earlier one.
  const unsigned source = (lane ^ lane_mask) > (lane | (width - 1)) ? lane : lane ^ lane_mask;
  unsigned* values = warp.values[warp.round];
  values[lane] = value;
  if (arrive(warp.meeting, site)) {
    warp.round ^= 1U;
    release_warp(thread_ / kWarpSize);
  }
  suspend();
  return values[source];
}

void Processor::run_as_warp(void (*instruction)(void* const* lanes), void* operands, Site site) {
  Warp& warp = warps_[thread_ / kWarpSize];
  if (warp.meeting.expected != kWarpSize) fail_at(site, "a matrix instruction needs a full warp");
  warp.operands[thread_ % kWarpSize] = operands;
  if (arrive(warp.meeting, site)) {
    instruction(warp.operands);
    release_warp(thread_ / kWarpSize);
  }
  suspend();
}

void Processor::start_copy(void* to, const void* from, const void* code) {
  if (is_shared(from) || Range::of(from, 0).begin % sizeof(uint4) != 0)
    fail(cudaErrorMisalignedAddress, "expected 16 aligned bytes of global memory", code);
  check<Access::kRead>(from, sizeof(uint4), code);
  check_shared_line<Access::kWrite>(to, code);
  std::memset(to, kPoison, sizeof(uint4));
  threads_[thread_].copies.emplace_back(to, from);
}

void Processor::finish_copies(const void* code) {
  for (const auto& [to, from] : threads_[thread_].copies) {
    check<Access::kWrite>(to, sizeof(uint4), code);
    std::memcpy(to, from, sizeof(uint4));
  }
  threads_[thread_].copies.clear();
}

void Processor::fail(cudaError_t error, std::string description, const void* code) {
  description += fmt::format(", by thread ({}, {}, {}) of block ({}, {}, {}), at {}", thread_index.x,
                             thread_index.y, thread_index.z, block_index.x, block_index.y, block_index.z,
                             describe_code(code != nullptr ? code : launch_->kernel));
  error_ = {error, std::move(description)};
  Context abandoned = nullptr;
  jump(host_, abandoned);
  std::abort();
}

unsigned shuffle_xor(unsigned mask, unsigned value, int lane_mask, int width, Site site) {
  return Processor::running->shuffle_xor(mask, value, lane_mask, width, site);
}

}  // namespace longreach::emulator

using longreach::emulator::Processor;
using longreach::emulator::Site;

void __syncthreads(Site site) { Processor::running->sync_block(site); }
void __syncwarp(unsigned mask, Site site) { Processor::running->sync_warp(mask, site); }
