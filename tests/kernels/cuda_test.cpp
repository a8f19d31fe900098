#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "kernels/checks.h"
#include "kernels/cuda/footprint.h"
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

bool passes(const Check& check, const emulator::Settings& settings) {
  try {
    return check_error(check, *open_emulated_gpu(settings)) <= 1;
  } catch (const DeviceError&) {
    return false;
  }
}

TEST(Cuda, EveryBarrierIsNeededByACheck) {
  std::map<std::string, const Check*> first_to_reach;
  for (const Check& check : all_checks()) {
    ASSERT_TRUE(passes(check, {.seed = 2})) << check.kernel;
    for (const std::string& barrier : emulator::barriers_seen()) first_to_reach.emplace(barrier, &check);
  }
  EXPECT_GE(first_to_reach.size(), 15U);
  for (const auto& [barrier, check] : first_to_reach)
    EXPECT_FALSE(passes(*check, {.seed = 2, .ignored_barrier = barrier})) << barrier;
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
  const Matrix out = bench.random(8, 1);
  device->matmul(bench.upload(std::vector<float>(8 * 16, 0x1p40F), 16),
                 bench.pack(DType::kF16, std::vector<float>(16, 1), 16), out, Write::kOverwrite);
  EXPECT_THAT(bench.download(out), testing::Each(0x1p44F));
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
