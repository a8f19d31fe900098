#pragma once

#include <cstdint>
#include <string>
#include <vector>

// How tests set up and observe the emulated GPUs, which any thread may call. Until the first reset,
// LONGREACH_EMULATOR_SEED overrides the default, and LONGREACH_EMULATOR_MEMORY lists each device's bytes.
#pragma GCC visibility push(default)
namespace longreach::emulator {

struct Settings {
  std::int64_t memory_bytes = std::int64_t{16} << 30;
  std::int64_t taken_bytes = 0;  // By other processes.
  std::uint32_t seed = 1;        // Of the order in which streams, blocks, warps and lanes run.
  int major = 7;
  int minor = 5;
  int driver_version = 13000;  // 0 is no driver.
  int device_count = 1;
  bool has_kernel_image = true;
  bool computes = true;  // Without it, kernels and cuBLAS are only counted, so that large shapes are quick.
  std::int64_t pinnable_bytes = INT64_MAX;    // WSL2, for one, allows little.
  std::vector<std::int64_t> memory_bytes_of;  // Of the first devices, in place of memory_bytes.

  // Faults to inject. The numbers count from 1 since the reset, and 0 is none.
  int failing_pin = 0;           // This cudaHostRegister fails.
  std::string ignored_barrier;   // One of barriers_seen(), to treat as absent.
  int ignored_waits_stream = 0;  // On this stream, cudaStreamWaitEvent does nothing.
  int failing_launch = 0;        // On the last device, this launch is refused.
  bool swaps_mma_rows = false;   // mma exchanges the upper and the lower rows of its result.
  int unconnected_rank = -1;     // NCCL cannot connect it.
};

struct StreamCounts {
  std::int64_t launches = 0;
  std::int64_t memcpys = 0;
};

// Work counts when it is queued. Device bytes are rounded up to 2 MiB an allocation.
struct Counts {
  std::int64_t device_bytes = 0;
  std::int64_t peak_device_bytes = 0;
  std::vector<std::int64_t> peak_bytes_of;  // Each device.
  std::int64_t pinned_bytes = 0;
  std::int64_t launches = 0;  // Those of graphs too.
  std::int64_t graph_launches = 0;
  std::int64_t pageable_copies = 0;
  std::int64_t all_reduces = 0;                 // One for all its ranks.
  std::int64_t products = 0;                    // Of cuBLAS. They are not among the launches.
  std::int64_t products_without_workspace = 0;  // For these, real cuBLAS uses memory of its own.
  std::int64_t host_waits = 0;                  // Calls of cudaEventSynchronize and cudaStreamSynchronize.
  std::vector<StreamCounts> streams;            // In order of creation.
};

// Starts afresh, without errors, counts or queued work. Throws std::logic_error if memory is still allocated
// or pinned. Older streams, events and handles become invalid.
void reset(const Settings& settings = {});

Counts counts();
// From now on, peaks count from what is allocated now.
void forget_peaks();

// Each __syncthreads and __syncwarp that has run, sorted, as in "norm.cu:23".
std::vector<std::string> barriers_seen();

// Runs all queued work. Returns the description of the sticky error, or nothing if there is none.
std::string finish();

}  // namespace longreach::emulator
#pragma GCC visibility pop
