// Checks of a kernel's loads and stores. Kernels are compiled with the instrumentation of ThreadSanitizer and
// UndefinedBehaviorSanitizer but linked without their libraries, so the compiler's calls arrive here.

#include <dlfcn.h>
#include <link.h>

#include <utility>

#include "tests/emulator/processor.h"

namespace longreach::emulator {
namespace {

const char* name_of(Access access) {
  return access == Access::kRead ? "read" : access == Access::kWrite ? "write" : "atomic update";
}

// The read-only segment of the kernel's own module that holds the bytes, if there is one.
Range find_constants(const void* kernel, Range bytes) {
  struct Search {
    Range kernel, bytes, found;
  } search{Range::of(kernel, 1), bytes};
  const auto visit = [](dl_phdr_info* module, std::size_t, void* data) -> int {
    auto& [code, wanted, found] = *static_cast<Search*>(data);
    bool has_kernel = false;
    found = {};
    for (int i = 0; i < module->dlpi_phnum; ++i) {
      const auto& header = module->dlpi_phdr[i];
      const std::uintptr_t begin = module->dlpi_addr + header.p_vaddr;
      const Range segment{begin, begin + header.p_memsz};
      has_kernel |= segment.holds(code);
      if ((header.p_flags & PF_W) == 0 && header.p_type != PT_TLS && segment.holds(wanted)) found = segment;
    }
    return has_kernel;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

// Host code in the same files is instrumented too, and is left alone.
template <Access kAccess>
[[gnu::always_inline]] inline void check(const void* address, std::size_t size) {
  if (Processor* processor = Processor::running)
    processor->check<kAccess>(address, size, __builtin_return_address(0));
}

}  // namespace

void check_read(const void* address, std::size_t size) { check<Access::kRead>(address, size); }
void check_write(void* address, std::size_t size) { check<Access::kWrite>(address, size); }

void Processor::check_slowly(Access access, const void* address, std::size_t size, const void* code) {
  const Range bytes = Range::of(address, size);
  const Range arguments = Range::of(launch_->closure.data(), launch_->closure.size() * sizeof(uint4));
  if (size == 0 || (access == Access::kRead && (arguments.holds(bytes) || constants_.holds(bytes)))) return;
  if (Range::of(longreach_shared_memory, sizeof longreach_shared_memory).meets(bytes))
    fail(cudaErrorIllegalAddress,
         fmt::format("{} of {} bytes at offset {} of {} bytes of shared memory", name_of(access), size,
                     static_cast<std::int64_t>(bytes.begin - shared_.begin), shared_.size()),
         code);

  Error error{};
  try {
    window_of(bytes.begin) = memory_.open(bytes, launch_->queued);
    return;
  } catch (Error& caught) {
    error = std::move(caught);
  }
  constants_ = find_constants(launch_->kernel, bytes);
  if (access != Access::kRead || !constants_.holds(bytes))
    fail(error.code, fmt::format("{} of {}", name_of(access), error.description), code);
}

void Processor::fail_race(Access access, std::size_t offset, const void* code) {
  fail(cudaErrorLaunchFailure,
       fmt::format(
           "race in shared memory: no barrier between another thread's access and this {} at offset {}",
           name_of(access), offset),
       code);
}

// What `addr2line -Cfie` needs to name the line. The address is one past a call, or a kernel's entry.
std::string Processor::describe_code(const void* code) {
  Dl_info module{};
  if (dladdr(code, &module) == 0) return fmt::format("{}", code);
  return fmt::format("{} {:#x}", module.dli_fname,
                     static_cast<const char*>(code) - static_cast<const char*>(module.dli_fbase));
}

}  // namespace longreach::emulator

using longreach::emulator::Access;
using longreach::emulator::check;
using longreach::emulator::Processor;

unsigned atomicAdd(unsigned* address, unsigned value) {
  if (reinterpret_cast<std::uintptr_t>(address) % sizeof value != 0)
    Processor::running->fail(cudaErrorMisalignedAddress, "misaligned atomic update",
                             __builtin_return_address(0));
  check<Access::kAtomic>(address, sizeof value);
  if (!Processor::running->is_shared(address))
    Processor::running->check_signal<Access::kAtomic>(__builtin_return_address(0));
  return std::exchange(*address, *address + value);
}

void __threadfence() { Processor::running->check_signal<Access::kRead>(__builtin_return_address(0)); }

int atomicAdd(int* address, int value) {
  return static_cast<int>(atomicAdd(reinterpret_cast<unsigned*>(address), static_cast<unsigned>(value)));
}

// Real sanitizers define the same names.
#ifndef LONGREACH_SANITIZED
#pragma GCC visibility push(default)
extern "C" {

#define LONGREACH_ACCESS_HOOKS(bytes)                                                \
  void __tsan_read##bytes(void* address) { check<Access::kRead>(address, (bytes)); } \
  void __tsan_write##bytes(void* address) { check<Access::kWrite>(address, (bytes)); }
LONGREACH_ACCESS_HOOKS(1)
LONGREACH_ACCESS_HOOKS(2)
LONGREACH_ACCESS_HOOKS(4)
LONGREACH_ACCESS_HOOKS(8)
LONGREACH_ACCESS_HOOKS(16)

void __tsan_read_range(void* address, std::size_t size) { check<Access::kRead>(address, size); }
void __tsan_write_range(void* address, std::size_t size) { check<Access::kWrite>(address, size); }

// The compiler's record of a check starts with its place in the source.
void __ubsan_handle_type_mismatch_v1(const longreach::emulator::Site* site, void* address) {
  if (Processor::running == nullptr) return;
  Processor::running->fail(cudaErrorMisalignedAddress,
                           fmt::format("{}:{}: misaligned access to {}", site->file, site->line, address),
                           __builtin_return_address(0));
}

void __ubsan_handle_out_of_bounds(const longreach::emulator::Site* site, void* /*index*/) {
  if (Processor::running == nullptr) return;
  Processor::running->fail(cudaErrorIllegalAddress,
                           fmt::format("{}:{}: index outside an array", site->file, site->line),
                           __builtin_return_address(0));
}

// What host code needs for virtual functions, local statics and shared pointers.
void __tsan_init() {}
void __tsan_vptr_update(void* /*address*/, void* /*value*/) {}
char __tsan_atomic8_load(const char* address, int /*order*/) {
  return __atomic_load_n(address, __ATOMIC_SEQ_CST);
}
long __tsan_atomic64_load(const long* address, int /*order*/) {
  return __atomic_load_n(address, __ATOMIC_SEQ_CST);
}
int __tsan_atomic32_fetch_add(int* address, int value, int /*order*/) {
  return __atomic_fetch_add(address, value, __ATOMIC_SEQ_CST);
}

}  // extern "C"
#pragma GCC visibility pop
#endif
