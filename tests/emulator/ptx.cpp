// The warp's matrix instructions, after the PTX manual's "Matrix Fragments for mma.m16n8k16 with floating
// point type" and "Warp-level matrix load instruction: ldmatrix". Lane 4 * g + t is thread t of group g.

#include <emulated_ptx.h>

#include <algorithm>
#include <vector>

#include "tests/emulator/processor.h"

namespace longreach::emulator::ptx {
namespace {

struct MmaLane {
  float* sums;
  const unsigned* a;
  unsigned b[2];
};

const std::vector<float> kHalves = [] {
  std::vector<float> values(1 << 16);
  for (std::size_t bits = 0; bits < values.size(); ++bits) values[bits] = kernels::from_half(bits);
  return values;
}();

void multiply(void* const* lanes) {
  float a[16][16];
  float b[16][8];
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const auto& own = *static_cast<const MmaLane*>(lanes[lane]);
    const auto element = [](const unsigned* words, unsigned i) {
      return kHalves[words[i / 2] >> i % 2 * 16 & 0xFFFFU];
    };
#pragma GCC unroll 8
    for (unsigned i = 0; i < 8; ++i)
      a[lane / 4 + i / 2 % 2 * 8][lane % 4 * 2 + i % 2 + i / 4 * 8] = element(own.a, i);
#pragma GCC unroll 4
    for (unsigned i = 0; i < 4; ++i) b[lane % 4 * 2 + i % 2 + i / 2 * 8][lane / 4] = element(own.b, i);
  }
  for (unsigned row = 0; row < 16; ++row) {
    float products[8] = {};
#pragma GCC unroll 16
    for (unsigned k = 0; k < 16; ++k) {
#pragma GCC unroll 8
      for (unsigned col = 0; col < 8; ++col) products[col] += a[row][k] * b[k][col];
    }
    for (unsigned col = 0; col < 8; ++col)
      static_cast<MmaLane*>(lanes[row % 8 * 4 + col / 2])->sums[row / 8 * 2 + col % 2] += products[col];
  }
}

struct LoadLane {
  unsigned* out;
  const std::uint16_t* row;
};

// Lanes 8 * i to 8 * i + 7 name the rows of matrix i. A lane gets rows 2 * t and 2 * t + 1 of column g.
void load_transposed(void* const* lanes) {
  const auto of = [&](unsigned lane) { return *static_cast<const LoadLane*>(lanes[lane]); };
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (unsigned matrix = 0; matrix < 4; ++matrix) {
      const unsigned row = 8 * matrix + lane % 4 * 2;
      of(lane).out[matrix] = of(row).row[lane / 4] | unsigned{of(row + 1).row[lane / 4]} << 16;
    }
  }
}

}  // namespace

void mma(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1, Site site) {
  MmaLane own{sums, a, {b0, b1}};
  Processor::running->run_as_warp(multiply, &own, site);
  if (Processor::running->swaps_mma_rows()) std::swap_ranges(sums, sums + 2, sums + 2);
}

void ldmatrix_trans(unsigned (&out)[4], const void* row, Site site) {
  Processor::running->check_shared_line<Access::kRead>(row, __builtin_return_address(0));
  LoadLane own{out, static_cast<const std::uint16_t*>(row)};
  Processor::running->run_as_warp(load_transposed, &own, site);
}

void cp_async(void* to_shared, const void* from) {
  Processor::running->start_copy(to_shared, from, __builtin_return_address(0));
}

void cp_async_wait() { Processor::running->finish_copies(__builtin_return_address(0)); }

}  // namespace longreach::emulator::ptx
