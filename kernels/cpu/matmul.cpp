#include "kernels/cpu/device.h"
#include "kernels/cpu/matmul_coded.h"
#include "kernels/cpu/matmul_formats.h"

LONGREACH_BEGIN_ISA
namespace {

// `out` starts at the tile, and ends within it.
[[gnu::noinline]] void put_part(const Floats (*tile)[kTileVectors], Matrix out, Write write) {
  for (std::int64_t r = 0; r < out.rows; ++r) {
    for (std::int64_t c = 0; c < out.cols; ++c) {
      const float sum = tile[r][c / kLanes][c % kLanes];
      out.row(r)[c] = write == Write::kAdd ? sum + out.row(r)[c] : sum;
    }
  }
}

// `out` starts at the tile.
template <int Rows>
[[gnu::always_inline]] inline void put(const Tile<Rows>& tile, const Matrix& out, Write write) {
  if (out.cols < kPanelWidth) return put_part(tile, out, write);
  for (int r = 0; r < Rows; ++r) {
    LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
      float* to = out.row(r) + v * kLanes;
      store(to, write == Write::kAdd ? tile[r][v] + load(to) : tile[r][v]);
    }
  }
}

// The product of prepared tiles of rows, and packed weights.
template <class Format>
struct Product {
  static constexpr int kRows = Format::kRows;

  // The tile that starts at `row`, by the panels from `first` to `end`. Meanwhile the weights at `ahead` are
  // fetched, a line for each step of each panel.
  void multiply(std::int64_t row, std::int64_t first, std::int64_t end, const std::byte* ahead) const {
    if (out.rows - row >= kRows && end - first == Format::kPanels)
      return multiply<kRows, Format::kPanels>(row, first, ahead);
    for (std::int64_t panel = first; panel < end; ++panel)
      with_rows<kRows>(out.rows - row, [&](auto rows) { multiply<rows, 1>(row, panel, ahead); });
  }

  template <int Rows, int Count>
  void multiply(std::int64_t row, std::int64_t first, const std::byte* ahead) const {
    const auto part = [&](int i) {
      const std::int64_t column = (first + i) * kPanelWidth;
      return out.slice_rows(row, Rows).slice_cols(column, packed.weights.outputs - column);
    };
    // The rows of the result lie far apart, and put() would wait for each.
    const auto prefetch = [ahead, to = part(0)](std::int64_t step) {
      LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i)
        __builtin_prefetch(ahead + (step * Count + i) * 64, 0, 2);
      if (step >= Rows) return;
      LONGREACH_UNROLLED_FOR(int c = 0; c < Count * kPanelWidth; c += 16)
        __builtin_prefetch(to.row(step) + c, 1);
    };
    Panels<Count> panels;
    LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i) panels[i] = packed.panel(first + i);
    Tiles<Rows, Count> sums;
    Format::template product<Rows, Count>(tiles + row * steps, panels, steps, sums, prefetch);
    LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i) put<Rows>(sums[i], part(i), write);
  }

  const typename Format::Input* tiles;
  std::int64_t steps;
  reference::WeightLayout packed;
  Matrix out;
  Write write;
};

}  // namespace

reference::WeightLayout CpuDevice::layout(const Weights& weights) const {
  return {weights, kPanelWidth, weights.type == DType::kBF16 ? 2 : 1};
}

std::int64_t CpuDevice::matmul_scratch_bytes(const WorkLimits& limits) {
  return round_up(limits.rows, kTileRows) * round_up(limits.inputs, kGroupInputs) * sizeof(float);
}

template <class Format>
void CpuDevice::multiply(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  using Input = typename Format::Input;
  constexpr std::int64_t kRows = Format::kRows;
  const reference::WeightLayout packed = layout(weights);
  const std::int64_t steps = packed.padded_inputs() / Format::kStep;
  const std::int64_t tile_count = ceil_div(in.rows, kRows);

  Input* const tiles = inputs_.get<Input>(tile_count * kRows * steps);
  pool_.for_ranges(tile_count, 2, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    for (std::int64_t tile = begin; tile < end; ++tile) {
      const ConstMatrix rows = in.slice_rows(tile * kRows, std::min(kRows, in.rows - tile * kRows));
      for (std::int64_t step = 0; step < steps; ++step)
        Format::prepare(rows, step * Format::kStep, weights.rotated, tiles + (tile * steps + step) * kRows);
    }
  });
  const Product<Format> product{tiles, steps, packed, out.slice_rows(0, in.rows), write};

  // Few rows are bound by memory, and want one long stream.
  if (in.rows <= kTileRows) {
    return pool_.for_ranges(packed.panels(), 1, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
      for (std::int64_t panel = begin; panel < end; ++panel) {
        for (std::int64_t row = 0; row < in.rows; row += kRows)
          product.multiply(row, panel, panel + 1, packed.panel(panel));
      }
    });
  }

  // Many want the work spread evenly, so where threads are many and panels few, the rows are cut too.
  const std::int64_t strips = ceil_div(packed.panels(), Format::kPanels);
  const std::int64_t band_tiles = ceil_div(tile_count, ceil_div(kTasksPerThread * pool_.threads(), strips));
  const auto run = [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t first = task % strips * Format::kPanels;
      const std::int64_t last = std::min(first + Format::kPanels, packed.panels());
      const std::int64_t first_tile = task / strips * band_tiles;
      // The next task's panels follow these.
      const std::byte* ahead = packed.panel(last);
      for (std::int64_t tile = first_tile; tile < std::min(first_tile + band_tiles, tile_count); ++tile) {
        product.multiply(tile * kRows, first, last, ahead);
        ahead += steps * Format::kPanels * 64;
      }
    }
  };
  pool_.for_ranges(ceil_div(tile_count, band_tiles) * strips, 1, run);
}

template <DType Type>
void CpuDevice::multiply_codes(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  if (wide_tiles_)
    return multiply<CodedFormat<Type, kTileRows / CodedInputs::kRows>>(in, weights, out, write);
  multiply<CodedFormat<Type, 1>>(in, weights, out, write);
}

void CpuDevice::matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  switch (weights.type) {
    case DType::kInt4:
      return multiply_codes<DType::kInt4>(in, weights, out, write);
    case DType::kInt8:
      return multiply_codes<DType::kInt8>(in, weights, out, write);
    case DType::kBF16:
#ifdef LONGREACH_BFLOAT_DOT
      if (bfloat_dot_) return multiply<BFloatFormat>(in, weights, out, write);
#endif
      return multiply<FloatFormat<DType::kBF16>>(in, weights, out, write);
    case DType::kF16:
      return multiply<FloatFormat<DType::kF16>>(in, weights, out, write);
    case DType::kF32:
      return multiply<FloatFormat<DType::kF32>>(in, weights, out, write);
  }
}

LONGREACH_END_ISA
