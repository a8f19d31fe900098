#include "kernels/cpu/device.h"
#include "kernels/cpu/matmul_coded.h"
#include "kernels/cpu/matmul_formats.h"

LONGREACH_BEGIN_ISA
namespace {

// `out` starts at the tile, and may end within it.
template <int Rows>
void put(const Tile<Rows>& tile, Matrix out, Write write) {
  LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
    LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
      float* to = out.row(r) + v * kLanes;
      const std::int64_t count = out.cols - v * kLanes;
      store_some(to, write == Write::kAdd ? tile[r][v] + load_some(to, count) : tile[r][v], count);
    }
  }
}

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
  const reference::WeightLayout packed = layout(weights);
  const std::int64_t steps = packed.padded_inputs() / Format::kStep;

  Input* const tiles = inputs_.get<Input>(round_up(in.rows, kTileRows) * steps);
  pool_.for_ranges(ceil_div(in.rows, kTileRows), 2,
                   [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                     for (std::int64_t r = begin * kTileRows; r < std::min(end * kTileRows, in.rows); ++r) {
                       Input* to = tiles + r / kTileRows * kTileRows * steps + r % kTileRows;
                       for (std::int64_t k = 0; k < in.cols; k += Format::kStep, to += kTileRows)
                         Format::prepare(in.row(r) + k, in.cols - k, weights.mixed, *to);
                     }
                   });

  const auto multiply_panel = [&](std::int64_t panel, std::int64_t begin, std::int64_t end) {
    const Matrix columns = out.slice_cols(panel * kPanelWidth, weights.outputs - panel * kPanelWidth);
    for (std::int64_t r = begin; r < end; r += kTileRows) {
      with_rows<kTileRows>(end - r, [&](auto rows) {
        Tile<rows> tile;
        Format::template product<rows>(tiles + r * steps, packed.panel(panel), steps, tile);
        put<rows>(tile, columns.slice_rows(r, rows), write);
      });
    }
  };

  // Few rows are bound by memory, and want long streams.
  if (in.rows <= kTileRows) {
    return pool_.for_ranges(packed.panels(), 1, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
      for (std::int64_t panel = begin; panel < end; ++panel) multiply_panel(panel, 0, in.rows);
    });
  }
  // Many want the work spread evenly, so where threads are many and panels few, the rows are cut too.
  const std::int64_t bands = ceil_div(kTasksPerThread * pool_.threads(), packed.panels());
  const std::int64_t band_rows = round_up(ceil_div(in.rows, bands), kTileRows);
  pool_.for_each(ceil_div(in.rows, band_rows) * packed.panels(), [&](std::int64_t task, int /*thread*/) {
    const std::int64_t begin = task / packed.panels() * band_rows;
    multiply_panel(task % packed.panels(), begin, std::min(begin + band_rows, in.rows));
  });
}

void CpuDevice::matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  switch (weights.type) {
    case DType::kInt4:
      return multiply<CodedFormat<DType::kInt4>>(in, weights, out, write);
    case DType::kInt8:
      return multiply<CodedFormat<DType::kInt8>>(in, weights, out, write);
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
