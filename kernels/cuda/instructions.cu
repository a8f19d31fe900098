#include "kernels/cuda/device.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/ptx.cuh"

// Tries each instruction of ptx.cuh by itself, on small whole numbers, whose products are exact.
namespace longreach::kernels::cuda {
namespace {

constexpr int kSide = 16;
enum Instruction { kCpAsync, kLdmatrix, kMma, kInstructions };

// No two rows are alike, nor any two columns, nor a row and a column.
constexpr float number(int row, int col) {
  return static_cast<float>((row * 7 + col * col * 3 + row * col) % 23 - 11);
}

struct __align__(16) Square {
  unsigned words[kSide][kSide / 2];
};

struct Trial {
  Square numbers;
  int failed[kInstructions];
};

__global__ void __launch_bounds__(kLanes) try_instructions(Trial* trial) {
  const int g = lane() / 4;
  const int t = lane() % 4;
  const auto along_row = [](int row, int col) { return to_halves(number(row, col), number(row, col + 1)); };
  const auto down_column = [](int row, int col) { return to_halves(number(row, col), number(row + 1, col)); };

  const int row = lane() % kSide;
  const int word = lane() / kSide * 4;
  unsigned* line = &shared<Square>().words[row][word];
  ptx::cp_async(line, &trial->numbers.words[row][word]);
  ptx::cp_async_wait();
  for (int i = 0; i < 4; ++i) {
    if (line[i] != along_row(row, 2 * (word + i))) trial->failed[kCpAsync] = 1;
  }
  __syncwarp();

  // Each lane names a line that another has copied.
  unsigned loaded[4];
  ptx::ldmatrix_trans(loaded, &shared<Square>().words[row][4 - word]);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (loaded[i] != down_column(i % 2 * 8 + 2 * t, 8 - i / 2 * 8 + g)) trial->failed[kLdmatrix] = 1;
  }

  float sums[4] = {1, 2, 3, 4};
  const unsigned a[4] = {along_row(g, 2 * t), along_row(g + 8, 2 * t), along_row(g, 2 * t + 8),
                         along_row(g + 8, 2 * t + 8)};
  ptx::mma(sums, a, down_column(2 * t, g), down_column(2 * t + 8, g));
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    auto expected = static_cast<float>(i + 1);
    for (int k = 0; k < kSide; ++k) expected += number(g + i / 2 * 8, k) * number(k, 2 * t + i % 2);
    if (sums[i] != expected) trial->failed[kMma] = 1;
  }
}

}  // namespace

std::vector<InstructionCheck> CudaDevice::check_instructions() {
  if (!has_mma()) return {};
  Trial trial{};
  for (int i = 0; i < kSide * kSide; ++i)
    trial.numbers.words[i / kSide][i % kSide / 2] |= unsigned{to_half(number(i / kSide, i % kSide))}
                                                     << i % 2 * 16;
  auto* const on_device = reinterpret_cast<Trial*>(scratch(sizeof trial));
  copy_now(*this, on_device, &trial, sizeof trial);
  launch<Square>(compute_, {.threads = kLanes}, try_instructions, on_device);
  copy_now(*this, &trial, on_device, sizeof trial);
  return {{"cp.async", trial.failed[kCpAsync] == 0},
          {"ldmatrix", trial.failed[kLdmatrix] == 0},
          {"mma", trial.failed[kMma] == 0}};
}

}  // namespace longreach::kernels::cuda
