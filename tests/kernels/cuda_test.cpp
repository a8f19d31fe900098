#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "kernels/checks.h"
#include "kernels/cuda/footprint.h"
#include "kernels/gpu_checks.h"
#include "tests/kernels/emulated_gpu.h"
#include "tests/support/temp_dir.h"

// What the CUDA back end does besides its arithmetic, on the emulated GPU.
namespace longreach::kernels {
namespace {

using test::open_emulated_gpu;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Trial = std::function<bool(Device&)>;

bool passes(const Trial& trial, const emulator::Settings& settings) {
  try {
    return trial(*open_emulated_gpu(settings));
  } catch (const DeviceError&) {
    return false;
  }
}

bool instructions_pass(Device& gpu) {
  return std::ranges::all_of(gpu.check_instructions(), &InstructionCheck::passed);
}

TEST(Cuda, EveryBarrierIsNeededByACheck) {
  std::vector<Trial> trials{instructions_pass};
  for (const Check& check : all_checks())
    trials.emplace_back([&](Device& gpu) { return check_error(check, gpu) <= 1; });
  trials.emplace_back([](Device& gpu) { return decodes_as_listed(gpu, DType::kF16); });
  std::map<std::string, const Trial*> first_to_reach;
  for (const Trial& trial : trials) {
    ASSERT_TRUE(passes(trial, {.seed = 2})) << &trial - trials.data();
    for (const std::string& barrier : emulator::barriers_seen()) first_to_reach.emplace(barrier, &trial);
  }
  EXPECT_GE(first_to_reach.size(), 22U);
  for (const auto& [barrier, trial] : first_to_reach)
    EXPECT_FALSE(passes(*trial, {.seed = 2, .ignored_barrier = barrier})) << barrier;
}

TEST(Cuda, ACardWithoutMmaAgreesWithTheReference) {
  const std::unique_ptr<Device> device = open_emulated_gpu();
  for (const Kernels kernels : {Kernels::kFused, Kernels::kPlain}) {
    device->limit_kernels(kernels);
    for (const Check& check : all_checks()) {
      const bool differs = check.kernel.starts_with("fused") ||
                           (kernels == Kernels::kFused &&
                            (check.kernel.starts_with("attend") || check.kernel.starts_with("matmul")));
      if (differs) {
        EXPECT_LE(check_error(check, *device), 1) << check.kernel;
      }
    }
  }
}

TEST(Cuda, BlockTablesGiveTheBitsOfLists) {
  for (const DType type : {DType::kF16, DType::kInt8, DType::kInt4})
    EXPECT_TRUE(decodes_as_listed(*open_emulated_gpu(), type));
  EXPECT_EQ(emulator::counts().graph_launches, 1);
}

TEST(Cuda, ACardWhoseMmaDiffersSaysSoOnceAndTakesThePlainKernels) {
  std::vector<std::string> warnings;
  const Warn warn = [&](std::string_view text) { warnings.emplace_back(text); };
  for (const bool swaps : {false, true, true}) {
    const std::unique_ptr<Device> device =
        open_emulated_gpu({.major = 9, .minor = swaps ? 1 : 0, .swaps_mma_rows = swaps});
    const std::string before = device->arithmetic();
    EXPECT_EQ(check_error(*std::ranges::find(quick_checks(), "attend", &Check::kernel), *device) > 1, swaps);
    vet_kernels(*device, warn);
    EXPECT_EQ(device->kernels(), swaps ? Kernels::kPlain : Kernels::kTensorCores);
    EXPECT_EQ(device->arithmetic() != before, swaps);
  }
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("mma gives wrong results")));
}

TEST(Cuda, UpTo64RowsAFusedProductIsOneLaunchAndARowHasTheSameBitsInAnyBatch) {
  const std::unique_ptr<Device> device = open_emulated_gpu();
  Workbench bench(*device, 1);
  for (const DType type : {DType::kF16, DType::kInt8, DType::kInt4}) {
    Product product{bench.random(64, 1100), bench.pack(type, bench.draw(10 * 1100), 1100),
                    bench.random(64, 10)};
    product.norm = {bench.random(1, 1100).data, 0.01F};
    const emulator::Counts before = emulator::counts();
    device->project(product);
    EXPECT_EQ(emulator::counts().launches - before.launches, 1);
    EXPECT_EQ(emulator::counts().products, 0);
    const std::vector<float> together = bench.download(product.out.slice_rows(30, 5));
    product.in = product.in.slice_rows(30, 5);
    product.out = bench.random(5, 10);
    device->project(product);
    EXPECT_EQ(bench.download(product.out), together);
  }
}

TEST(Cuda, PageableMemoryPassesThroughPinnedMemoryInBatches) {
  const std::unique_ptr<Device> device = open_emulated_gpu();
  Workbench bench(*device, 1);
  constexpr std::int64_t kBlocks = 400;
  constexpr std::int64_t kFloats = 4096;
  const std::vector<float> values = bench.draw(kBlocks * kFloats);
  const Matrix to{reinterpret_cast<float*>(bench.allocate(kBlocks * kFloats * 4)), 1, kBlocks * kFloats};
  std::vector<Copy> copies;
  for (std::int64_t at = 0; at < to.cols; at += kFloats)
    copies.push_back({reinterpret_cast<std::byte*>(to.data + at),
                      reinterpret_cast<const std::byte*>(&values[at]), kFloats * 4});
  device->copy(copies, Stream::kCompute);
  EXPECT_LT(emulator::counts().launches, kBlocks / 20);
  EXPECT_TRUE(bench.download(to) == values);
  EXPECT_EQ(emulator::counts().pageable_copies, 0);
}

TEST(Cuda, ListsOutliveTheLaunchesThatReadThem) {
  const std::unique_ptr<Device> device = open_emulated_gpu();
  Workbench bench(*device, 1);
  // Each float is in a copy of its own, so the lists go round their ring before anything is waited for.
  constexpr std::int64_t kQuads = 250'000;
  const Matrix from = bench.random(1, 4 * kQuads);
  const Matrix to = bench.random(1, 4 * kQuads);
  std::vector<Copy> copies(kQuads);
  for (std::int64_t i = 0; i < kQuads; ++i)
    copies[i] = {reinterpret_cast<std::byte*>(to.data + 4 * i),
                 reinterpret_cast<std::byte*>(from.data + 4 * i), 16};
  device->copy(copies, Stream::kCompute);
  EXPECT_TRUE(bench.download(to) == bench.download(from));
}

TEST(Cuda, AFailedPinIsOneWarningAndCopiesStillWork) {
  std::vector<std::string> warnings;
  const std::unique_ptr<Device> device =
      open_emulated_gpu({.failing_pin = 1}, [&](std::string_view text) { warnings.emplace_back(text); });
  EXPECT_EQ(check_error(*std::ranges::find(all_checks(), "copy", &Check::kernel), *device), 0);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("could not be pinned")));
}

TEST(Cuda, PinsJustWhatWasAskedFor) {
  const std::unique_ptr<Device> device = open_emulated_gpu();
  const std::int64_t before = emulator::counts().pinned_bytes;
  constexpr std::int64_t kSize = (33 << 20) + 4096;
  Buffer buffer = device->allocate_host(kSize);
  EXPECT_EQ(emulator::counts().pinned_bytes - before, kSize);
  buffer = {};
  EXPECT_EQ(emulator::counts().pinned_bytes, before);
}

TEST(Cuda, ReachesPast4GiB) {
  const std::unique_ptr<Device> device = open_emulated_gpu();
  Workbench bench(*device, 1);
  Weights table{DType::kF16, (1 << 21) + 1, 1024};
  table.data = bench.allocate(device->packed_bytes(table));
  std::vector<float> row(table.inputs);
  std::iota(row.begin(), row.end(), 0.0F);
  const std::int32_t last = table.outputs - 1;
  device->pack({DType::kF32, last, 1, reinterpret_cast<const std::byte*>(row.data())}, table);
  const Matrix out = bench.random(1, table.inputs);
  device->embed(table, {&last, 1}, out);
  EXPECT_EQ(bench.download(out), row);
}

TEST(Cuda, AnActivationBeyondFloat16DoesNotOverflow) {
  const std::unique_ptr<Device> device = open_emulated_gpu();
  Workbench bench(*device, 1);
  for (const std::int64_t rows : {8, 70}) {
    const Matrix out = bench.random(rows, 1);
    device->matmul(bench.upload(std::vector<float>(rows * 16, 0x1p40F), 16),
                   bench.pack(DType::kF16, std::vector<float>(16, 1), 16), out, Write::kOverwrite);
    EXPECT_THAT(bench.download(out), testing::Each(0x1p44F));
  }
}

TEST(Cuda, ANanSurvivesAnyConversionOfWeights) {
  const std::unique_ptr<Device> device = open_emulated_gpu();
  Workbench bench(*device, 1);
  const std::vector<float> row{1, std::bit_cast<float>(0x7FFFFFFFU)};
  for (const DType type : {DType::kF16, DType::kBF16, DType::kInt8, DType::kInt4}) {
    const Matrix out = bench.random(1, 1);
    device->matmul(bench.random(1, 2), bench.pack(type, row, 2), out, Write::kOverwrite);
    EXPECT_TRUE(std::isnan(bench.download(out)[0]));
  }
}

TEST(Cuda, AFullCardIsAnErrorAndTheDeviceGoesOn) {
  const std::unique_ptr<Device> device = open_emulated_gpu({.memory_bytes = 1 << 30});
  EXPECT_THAT([&] { device->allocate(1 << 30); }, ThrowsMessage<DeviceError>(HasSubstr("--gpu-memory")));
  EXPECT_LE(check_error(*std::ranges::find(all_checks(), "matmul_f32", &Check::kernel), *device), 1);
}

TEST(Cuda, ACardThatCannotBeUsedSaysWhatItNeeds) {
  const std::pair<emulator::Settings, const char*> cases[] = {
      {{.driver_version = 0}, "no NVIDIA driver"},
      {{.driver_version = 12040}, "is for CUDA 12.4, and this build needs CUDA 13. Install driver 580"},
      {{.driver_version = 12040},
       "or build with the CUDA 12 toolkit, or on a data-centre card put NVIDIA's cuda-compat"},
      {{.major = 7, .minor = 0}, "needs a build with the CUDA 12 toolkit"},
      {{.major = 6, .minor = 1}, "the oldest that longreach runs on is 7.0"},
      {{.major = 12, .minor = 0, .has_kernel_image = false}, "-DCMAKE_CUDA_ARCHITECTURES=120"},
  };
  for (const auto& [settings, message] : cases) {
    test::use_emulated_gpu(settings);
    EXPECT_THAT([] { open_gpu(count_gpus() - 1, {}); }, ThrowsMessage<DeviceError>(HasSubstr(message)));
  }
  test::use_emulated_gpu({.device_count = 0});
  EXPECT_EQ(count_gpus(), 0);
}

TEST(Cuda, FreeMemoryIsWhatOthersLeave) {
  test::use_emulated_gpu({.memory_bytes = std::int64_t{8} << 30, .taken_bytes = std::int64_t{5} << 30});
  const Card card = *open_gpu(0, {})->card();
  EXPECT_EQ(card.total_bytes, std::int64_t{8} << 30);
  // The emulated card has no context, so most of the allowance for one comes on top.
  EXPECT_THAT(card.free_bytes - (std::int64_t{3} << 30),
              AllOf(testing::Ge(0), testing::Le(cuda::kContextBytes)));
}

TEST(Cuda, ACardIsFoundWithoutItsDriver) {
  const test::TempDir root;
  const auto add = [&](const std::string& slot, const char* vendor, const char* kind) {
    const std::string folder = "sys/bus/pci/devices/" + slot;
    std::filesystem::create_directories(root.path() / folder);
    root.write(folder + "/vendor", vendor);
    root.write(folder + "/class", kind);
  };
  EXPECT_FALSE(has_nvidia_card(root.path()));
  add("0000:00:02.0", "0x8086\n", "0x030000\n");
  add("0000:01:00.1", "0x10de\n", "0x040300\n");  // A sound chip.
  EXPECT_FALSE(has_nvidia_card(root.path()));
  add("0000:02:00.0", "0x10de\n", "0x030200\n");
  EXPECT_TRUE(has_nvidia_card(root.path()));
}

}  // namespace
}  // namespace longreach::kernels
