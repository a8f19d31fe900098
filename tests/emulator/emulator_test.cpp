#include "tests/emulator/emulator.h"

#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <thread>

#include "tests/emulator/test_kernels.h"

namespace longreach::emulator {
namespace {

using kernel::kThreads;
using Floats = std::vector<float>;

constexpr std::size_t kMiB = 1 << 20;
constexpr unsigned kPinned = cudaHostRegisterMapped | cudaHostRegisterPortable;
constexpr int kFloats = 1024;

#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

testing::AssertionResult says(const std::string& text, const char* part) {
  return testing::AssertionResult(text.find(part) != std::string::npos) << "found \"" << text << '"';
}

// A fresh card with two streams, an event and an array.
struct Rig {
  explicit Rig(const Settings& settings = {}) {
    reset(settings);
    EXPECT_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    EXPECT_OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    EXPECT_OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    data = allocate(kFloats * sizeof(float));
  }
  ~Rig() {
    for (void* allocation : allocations) cudaFree(allocation);
  }

  float* allocate(std::size_t size) {
    EXPECT_OK(cudaMalloc(&allocations.emplace_back(), size));
    return static_cast<float*>(allocations.back());
  }

  cudaError_t launch(kernel::Kernel function, int n = 0, dim3 grid = 1, dim3 block = kThreads,
                     std::size_t shared = kThreads * sizeof(float)) const {
    const cudaLaunchConfig_t config{grid, block, shared, stream};
    return cudaLaunchKernelEx(&config, function, data, n);
  }

  void copy(void* to, const void* from, std::size_t size) const {
    EXPECT_OK(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream));
    EXPECT_OK(cudaStreamSynchronize(stream)) << finish();
  }

  Floats read(int count = kThreads) const {
    Floats values(count);
    copy(values.data(), data, count * sizeof(float));
    return values;
  }

  void write_indices() const {
    Floats values(kFloats);
    std::iota(values.begin(), values.end(), 0.0F);
    copy(data, values.data(), kFloats * sizeof(float));
  }

  cudaStream_t stream{}, other{};
  cudaEvent_t event{};
  float* data;
  std::vector<void*> allocations;
};

bool all_nan(const Floats& values) {
  return std::ranges::all_of(values, [](float value) { return std::isnan(value); });
}

TEST(EmulatedKernel, CorrectCodeGivesRightAnswers) {
  for (std::uint32_t seed = 0; seed < 8; ++seed) {
    const Rig rig({.seed = seed});
    EXPECT_OK(rig.launch(kernel::fill, 7, {2, 3, 4}, {7, 5}));
    EXPECT_EQ(rig.read(840), Floats(840, 7));
    rig.write_indices();
    EXPECT_OK(rig.launch(kernel::rotate_warp, 3));
    EXPECT_EQ(rig.read()[62], 33);
    EXPECT_OK(rig.launch(kernel::sum_block));
    EXPECT_EQ(rig.read(), Floats(kThreads, 63 * 32));
    EXPECT_OK(rig.launch(kernel::count_threads, 0, 1, 1000));
    EXPECT_EQ(rig.read(1000), Floats(1000, 1000));
    EXPECT_OK(rig.launch(kernel::use_narrow_and_constant));
    EXPECT_EQ(rig.read(), Floats(kThreads, 10 + 6 + 1 - 4 + 1));
    EXPECT_OK(rig.launch(kernel::use_intrinsics));
    EXPECT_EQ(rig.read(7), (Floats{2048, -0.5, 2, 0x1p31, 2, 3, 0}));
  }
}

TEST(EmulatedKernel, TheSeedDecidesTheOrderOfThreads) {
  const auto order = [](std::uint32_t seed) {
    const Rig rig({.seed = seed});
    EXPECT_OK(cudaMemsetAsync(rig.data, 0, kFloats * sizeof(float), rig.stream));
    EXPECT_OK(rig.launch(kernel::take_tickets, 0, 6));
    return rig.read(6 * kThreads);
  };
  EXPECT_EQ(order(1), order(1));
  std::set<std::int64_t> blocks, warps, lanes;
  for (std::uint32_t seed = 0; seed < 16; ++seed) {
    const Floats tickets = order(seed);
    const std::int64_t first = std::ranges::min_element(tickets) - tickets.begin();
    blocks.insert(first / kThreads);
    warps.insert(first % kThreads / 32);
    lanes.insert(first % 32);
  }
  EXPECT_GT(std::min({blocks.size(), warps.size(), lanes.size()}), 1);
}

TEST(EmulatedKernel, EachMistakeIsAStickyError) {
  const struct {
    kernel::Kernel function;
    int right, wrong;
    cudaError_t error;
    const char* description;
  } cases[] = {
      {kernel::read_at, kFloats - 1, kFloats, cudaErrorIllegalAddress, "read of 4 bytes at offset 4096"},
      {kernel::write_at, 0, -1, cudaErrorIllegalAddress, "write of 4 bytes at offset -4"},
      {kernel::clear_bytes, 4096, 4097, cudaErrorIllegalAddress, "write of 4097 bytes"},
      {kernel::write_shared_at, 0, 1, cudaErrorIllegalAddress, "offset 256 of 256 bytes of shared memory"},
      {kernel::read_local_at, 2, 3, cudaErrorIllegalAddress, "outside an array"},
      {kernel::read_float4_at, 4, 2, cudaErrorMisalignedAddress, "test_kernels.cu"},
      {kernel::read_half2_at, 2, 1, cudaErrorMisalignedAddress, "misaligned"},
      {kernel::barrier_below, 64, 32, cudaErrorLaunchFailure, "only 32 of the 64 threads of a block"},
      {kernel::two_barriers_split_at, 0, 32, cudaErrorLaunchFailure, "diverge"},
      {kernel::shuffle_below, 32, 48, cudaErrorLaunchFailure, "only 16 of the 32 threads of a warp"},
      {kernel::write_syncwarp_read, 31, 32, cudaErrorLaunchFailure, "race"},
      {kernel::write_shuffle_read, 0, 1, cudaErrorLaunchFailure, "race"},
      {kernel::read_syncwarp_write, 32, 33, cudaErrorLaunchFailure, "race"},
      {kernel::update_one_word, 1, 2, cudaErrorLaunchFailure, "race"},
      {kernel::add_then_read, 1, 2, cudaErrorLaunchFailure, "race"},
  };
  for (const auto& one : cases) {
    for (std::uint32_t seed = 0; seed < 6; ++seed) {
      SCOPED_TRACE(&one - cases);
      const Rig rig({.seed = seed});
      EXPECT_OK(rig.launch(one.function, one.right, 2));
      EXPECT_EQ(finish(), "");
      EXPECT_OK(rig.launch(one.function, one.wrong));
      EXPECT_EQ(cudaStreamSynchronize(rig.stream), one.error);
      EXPECT_TRUE(says(cudaGetErrorString(one.error), one.description));
      EXPECT_EQ(cudaGetLastError(), one.error);
      EXPECT_EQ(rig.launch(kernel::fill), one.error);
    }
  }
}

TEST(EmulatedKernel, FailsWithoutAnyOneOfItsBarriers) {
  const auto run = [](const std::string& ignored) {
    const Rig rig({.ignored_barrier = ignored});
    for (const kernel::Kernel function : {kernel::sum_block, kernel::rotate_warp, kernel::count_threads})
      EXPECT_OK(rig.launch(function, 2));
    return finish();
  };
  EXPECT_EQ(run(""), "");
  const std::vector<std::string> barriers = barriers_seen();
  EXPECT_EQ(barriers.size(), 5);
  for (const std::string& barrier : barriers) EXPECT_TRUE(says(run(barrier), "race")) << barrier;
}

TEST(EmulatedKernel, LaunchesHaveLimits) {
  Rig rig;
  for (const dim3 grid : {dim3(0), dim3(1, 65536), dim3(1, 1, 65536), dim3(1U << 31)})
    EXPECT_EQ(rig.launch(kernel::fill, 0, grid), cudaErrorInvalidConfiguration);
  for (const dim3 block : {dim3(1, 0), dim3(1025), dim3(32, 33), dim3(1, 1, 65)})
    EXPECT_EQ(rig.launch(kernel::fill, 0, 1, block), cudaErrorInvalidConfiguration);
  EXPECT_OK(rig.launch(kernel::fill, 0, 1, 1024, 48 << 10));
  EXPECT_EQ(rig.launch(kernel::fill, 0, 1, 1, (48 << 10) + 1), cudaErrorInvalidValue);
#ifdef __x86_64__
  EXPECT_OK(rig.launch(kernel::bounded<kThreads>));
  EXPECT_EQ(rig.launch(kernel::bounded<32>), cudaErrorLaunchOutOfResources);
  EXPECT_EQ(rig.launch(kernel::sum_block, 0, 1, 96), cudaErrorLaunchOutOfResources);
#endif
  struct Large {
    char bytes[4092];
  };
  const cudaLaunchConfig_t config{.stream = rig.stream};
  EXPECT_OK(cudaLaunchKernelEx(
      &config, +[](Large, int) {}, Large{}, 0));
  EXPECT_EQ(cudaLaunchKernelEx(
                &config, +[](Large, void*) {}, Large{}, nullptr),
            cudaErrorInvalidValue);
  rig.stream = nullptr;
  EXPECT_EQ(rig.launch(kernel::fill), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidResourceHandle);
  EXPECT_OK(cudaGetLastError());
  EXPECT_EQ(finish(), "");
}

TEST(EmulatedMemory, StartsPoisonedAndFaultsOnTheHost) {
  const Rig rig;
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(rig.data) % 512, 256);
  EXPECT_TRUE(all_nan(rig.read(kFloats)));
  rig.write_indices();
  EXPECT_OK(rig.launch(kernel::read_fresh_shared, 0, 2));
  EXPECT_TRUE(all_nan(rig.read(2 * kThreads)));
  EXPECT_DEATH(*static_cast<volatile float*>(rig.data) = 1, "");
}

TEST(EmulatedMemory, HasACapacity) {
  Rig rig({.memory_bytes = std::int64_t{80} << 30, .taken_bytes = 10 * kMiB});
  std::size_t free = 0, total = 0;
  EXPECT_OK(cudaMemGetInfo(&free, &total));
  EXPECT_EQ(total - free, 12 * kMiB);
  void* refused = nullptr;
  EXPECT_EQ(cudaMalloc(&refused, free + 1), cudaErrorMemoryAllocation);
  const std::size_t count = free / sizeof(float);
  rig.data = rig.allocate(free) + count - kThreads;
  EXPECT_OK(rig.launch(kernel::fill, 5));
  EXPECT_EQ(rig.read(), Floats(kThreads, 5));
  EXPECT_EQ(cudaFree(rig.data), cudaErrorInvalidValue);
  EXPECT_OK(cudaFree(rig.allocations.back()));
  EXPECT_EQ(counts().device_bytes, 2 * kMiB);
  EXPECT_EQ(counts().peak_device_bytes, free + 2 * kMiB);
  EXPECT_THROW(reset(), std::logic_error);
}

TEST(EmulatedMemory, KernelsReachHostMemoryOnlyWhileItIsPinned) {
  Floats host(kThreads);
  Rig rig({.failing_pin = 1});
  rig.data = host.data();
  void* mapped = nullptr;
  EXPECT_EQ(cudaHostRegister(rig.data, 256, kPinned), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaHostGetDevicePointer(&mapped, rig.data, 0), cudaErrorInvalidValue);
  EXPECT_OK(cudaHostRegister(rig.data, 256, kPinned));
  EXPECT_EQ(cudaHostRegister(rig.data + 1, 4, kPinned), cudaErrorHostMemoryAlreadyRegistered);
  EXPECT_OK(cudaHostGetDevicePointer(&mapped, rig.data, 0));
  EXPECT_EQ(counts().pinned_bytes, 256);
  EXPECT_OK(rig.launch(kernel::fill, 3));
  EXPECT_EQ(finish(), "");
  EXPECT_EQ(host, Floats(kThreads, 3));
  EXPECT_OK(rig.launch(kernel::fill, 4));
  EXPECT_OK(cudaHostUnregister(rig.data));
  EXPECT_TRUE(says(finish(), "pageable"));
}

TEST(EmulatedMemory, QueuedWorkMayNotOutliveItsMemory) {
  for (const bool pinned : {false, true}) {
    Rig rig;
    void* host = nullptr;
    EXPECT_OK(cudaHostAlloc(&host, 64, kPinned));
    EXPECT_OK(cudaMemcpyAsync(rig.data, host, 64, cudaMemcpyDefault, rig.stream));
    EXPECT_OK(pinned ? cudaFreeHost(host) : cudaFree(rig.data));
    rig.allocate(kFloats * sizeof(float));  // Likely at the same address.
    EXPECT_TRUE(says(finish(), "freed"));
    cudaFreeHost(host);
  }
}

TEST(EmulatedMemory, CopiesAreChecked) {
  const Rig rig;
  Floats host(kFloats + 1);
  EXPECT_EQ(cudaMemcpyAsync(rig.data, host.data(), 4097, cudaMemcpyDefault, rig.stream),
            cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpyAsync(rig.data, rig.data + 1, 8, cudaMemcpyDefault, rig.stream), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpyAsync(rig.data, host.data(), 4, cudaMemcpyDefault), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaMemsetAsync(host.data(), 0, 4, rig.stream), cudaErrorInvalidValue);
}

// One stream fills the array and the other copies it out; then the first fills it again.
bool copy_is_right(const Settings& settings) {
  const Rig rig(settings);
  Floats host(kThreads);
  EXPECT_OK(rig.launch(kernel::fill, 1));
  EXPECT_OK(cudaEventRecord(rig.event, rig.stream));
  EXPECT_OK(cudaStreamWaitEvent(rig.other, rig.event));
  EXPECT_OK(cudaMemcpyAsync(host.data(), rig.data, 256, cudaMemcpyDefault, rig.other));
  EXPECT_OK(cudaEventRecord(rig.event, rig.other));
  EXPECT_OK(cudaStreamWaitEvent(rig.stream, rig.event));
  EXPECT_OK(cudaEventDestroy(rig.event));
  EXPECT_OK(rig.launch(kernel::fill, 2));
  EXPECT_EQ(host[0], 0);
  EXPECT_OK(cudaStreamSynchronize(rig.other));
  return host == Floats(kThreads, 1);
}

TEST(EmulatedStreams, AMissingWaitInEitherDirectionGivesWrongBytes) {
  for (const int ignored : {0, 1, 2}) {
    int wrong = 0;
    for (std::uint32_t seed = 0; seed < 32; ++seed)
      wrong += !copy_is_right({.seed = seed, .ignored_waits_stream = ignored});
    EXPECT_EQ(wrong > 0, ignored != 0) << ignored;
  }
  const Counts seen = counts();
  EXPECT_EQ(seen.host_waits, 1);
  EXPECT_EQ(seen.launches, 2);
  EXPECT_EQ(seen.streams.at(0).launches, 2);
  EXPECT_EQ(seen.streams.at(1).memcpys, 1);
}

TEST(EmulatedStreams, PollingGetsThere) {
  const Rig rig;
  EXPECT_OK(cudaEventQuery(rig.event));
  int refusals = 0;
  for (int round = 0; round < 10; ++round) {
    EXPECT_OK(rig.launch(kernel::fill));
    EXPECT_OK(cudaEventRecord(rig.event, rig.stream));
    while (cudaEventQuery(rig.event) == cudaErrorNotReady) ++refusals;
  }
  EXPECT_GT(refusals, 0);
  EXPECT_OK(cudaGetLastError());
}

TEST(EmulatedStreams, TakeCallsFromSeveralThreads) {
  const Rig rig;
  const auto work = [&] {
    for (int round = 0; round < 100; ++round) {
      EXPECT_OK(rig.launch(kernel::count_threads));
      EXPECT_EQ(rig.read(), Floats(kThreads, kThreads));
    }
  };
  const std::jthread second(work);
  work();
}

TEST(EmulatedCard, MayBeMissingOrUnfit) {
  int number = -1;
  reset({.driver_version = 0});
  EXPECT_OK(cudaDriverGetVersion(&number));
  EXPECT_EQ(number, 0);
  EXPECT_EQ(cudaGetDeviceCount(&number), cudaErrorInsufficientDriver);
  reset({.device_count = 0});
  EXPECT_EQ(cudaGetDeviceCount(&number), cudaErrorNoDevice);

  const Rig rig({.major = 6, .has_kernel_image = false});
  cudaDeviceProp properties{};
  EXPECT_OK(cudaGetDeviceProperties(&properties, 0));
  EXPECT_EQ(properties.major, 6);
  EXPECT_EQ(cudaSetDevice(1), cudaErrorInvalidDevice);
  cudaFuncAttributes attributes{};
  EXPECT_EQ(cudaFuncGetAttributes(&attributes, kernel::fill), cudaErrorNoKernelImageForDevice);
  EXPECT_EQ(rig.launch(kernel::fill), cudaErrorNoKernelImageForDevice);
}

// A batch of two products, whose results interleave in the rig's array. A and B are the same small integers.
struct Gemm {
  static constexpr int kM = 11, kN = 6, kK = 13, kLeading = 16, kStride = 256;

  static float element(int index) { return index * 7 % 11 - 5; }

  Gemm(Rig& rig, cudaDataType type) : type_a(type), type_b(type), a(rig.allocate(2048)), c(rig.data) {
    float floats[2 * kStride];
    __half halves[2 * kStride];
    for (int i = 0; i < 2 * kStride; ++i) halves[i] = __float2half_rn(floats[i] = element(i));
    type == CUDA_R_16F ? rig.copy(a, halves, sizeof halves) : rig.copy(a, floats, sizeof floats);
    EXPECT_OK(cublasCreate(&handle));
    EXPECT_OK(cublasSetStream(handle, rig.stream));
  }

  cublasStatus_t operator()() const {
    const float alpha = 2;
    return cublasGemmStridedBatchedEx(handle, op_a, op_b, kM, kN, kK, &alpha, a, type_a, lda, stride_a, a,
                                      type_b, kLeading, 0, &beta, c, CUDA_R_32F, 2 * kM, stride_c, 2,
                                      CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  }

  Floats expected(float alpha) const {
    const auto at = [](cublasOperation_t op, int row, int column) {
      return op == CUBLAS_OP_N ? column * kLeading + row : row * kLeading + column;
    };
    Floats sums(2 * kM * kN);
    for (int i = 0; i < 2 * kM * kN; ++i)
      for (int k = 0; k < kK; ++k)
        sums[i] +=
            alpha * element(i / kM % 2 * kStride + at(op_a, i % kM, k)) * element(at(op_b, k, i / kM / 2));
    return sums;
  }

  cublasHandle_t handle{};
  cublasOperation_t op_a = CUBLAS_OP_N, op_b = CUBLAS_OP_N;
  cudaDataType type_a, type_b;
  void* a;
  void* c;
  int lda = kLeading, stride_a = kStride, stride_c = kM;
  float beta = 0;
};

TEST(EmulatedBlas, MultipliesEachTypeAndLayout) {
  for (int variant = 0; variant < 8; ++variant) {
    Rig rig;
    Gemm gemm(rig, variant < 4 ? CUDA_R_16F : CUDA_R_32F);
    gemm.op_a = variant % 2 == 0 ? CUBLAS_OP_N : CUBLAS_OP_T;
    gemm.op_b = variant % 4 < 2 ? CUBLAS_OP_N : CUBLAS_OP_T;
    EXPECT_OK(gemm());  // Over poison.
    gemm.beta = 0.5;
    EXPECT_OK(gemm());
    EXPECT_EQ(rig.read(2 * Gemm::kM * Gemm::kN), gemm.expected(3)) << variant;
  }
}

TEST(EmulatedBlas, RefusesBadOperands) {
  Rig rig;
  const Gemm right(rig, CUDA_R_16F);
  const auto refusal = [&](auto Gemm::*field, auto value) {
    Gemm gemm = right;
    gemm.*field = value;
    return cublasGetStatusString(gemm());
  };
  Floats host(kFloats);
  EXPECT_TRUE(says(refusal(&Gemm::lda, Gemm::kM - 1), "leading dimension"));
  EXPECT_TRUE(says(refusal(&Gemm::type_b, CUDA_R_32F), "one type"));
  EXPECT_TRUE(says(refusal(&Gemm::c, reinterpret_cast<char*>(rig.data) + 2), "aligned"));
  EXPECT_TRUE(says(refusal(&Gemm::a, host.data()), "device memory"));
  EXPECT_TRUE(says(refusal(&Gemm::stride_a, 1000), "of an allocation of 2048"));
  EXPECT_TRUE(says(refusal(&Gemm::stride_c, Gemm::kM + 1), "of C overlap"));
  EXPECT_TRUE(says(refusal(&Gemm::c, right.a), "A overlaps C"));
  EXPECT_OK(right());
  EXPECT_OK(cudaFree(right.a));
  EXPECT_TRUE(says(finish(), "freed"));
  EXPECT_EQ(right(), CUBLAS_STATUS_EXECUTION_FAILED);
}

TEST(EmulatedBlas, SettingTheStreamDropsTheWorkspace) {
  Rig rig;
  const Gemm gemm(rig, CUDA_R_32F);
  float* workspace = rig.allocate(kMiB);
  EXPECT_EQ(cublasSetWorkspace(gemm.handle, workspace + 32, 1 << 16), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_OK(cublasSetWorkspace(gemm.handle, workspace, kMiB));
  EXPECT_OK(gemm());
  EXPECT_EQ(counts().products_without_workspace, 0);
  EXPECT_OK(cublasSetStream(gemm.handle, rig.stream));
  EXPECT_OK(gemm());
  EXPECT_EQ(counts().products_without_workspace, 1);
  EXPECT_OK(cublasDestroy(gemm.handle));
  EXPECT_EQ(gemm(), CUBLAS_STATUS_NOT_INITIALIZED);
}

TEST(EmulatedPtx, ACopyToSharedMemoryArrivesOnlyAtItsWait) {
  for (const int waits : {0, 1}) {
    const Rig rig;
    EXPECT_OK(rig.launch(kernel::fill, 3));
    EXPECT_OK(rig.launch(kernel::copy_then_read, waits));
    EXPECT_EQ(rig.read()[0] == 3, waits == 1);
  }
}

TEST(EmulatedPtx, ASignalToOtherBlocksNeedsABarrierAfterTheFences) {
  for (const int has_barrier : {0, 1}) {
    const Rig rig;
    EXPECT_OK(rig.launch(kernel::fence_then_signal, has_barrier));
    EXPECT_EQ(finish().empty(), has_barrier == 1);
  }
}

}  // namespace
}  // namespace longreach::emulator
