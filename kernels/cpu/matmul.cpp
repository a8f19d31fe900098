#include "kernels/cpu/device.h"
#include "kernels/cpu/matmul_coded.h"
#include "kernels/cpu/matmul_formats.h"

LONGREACH_BEGIN_ISA
namespace {

// A tile's rows lie far apart, and put() would wait for each.
void prefetch_tile(Matrix out) {
  for (std::int64_t r = 0; r < out.rows; ++r) {
    LONGREACH_UNROLLED_FOR(int c = 0; c < kPanelWidth; c += 16) __builtin_prefetch(out.row(r) + c, 1);
  }
}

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
void put(const Floats (*tile)[kTileVectors], Matrix out, Write write) {
  if (out.cols < kPanelWidth) return put_part(tile, out, write);
  for (std::int64_t r = 0; r < out.rows; ++r) {
    LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
      float* to = out.row(r) + v * kLanes;
      store(to, write == Write::kAdd ? tile[r][v] + load(to) : tile[r][v]);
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
        prefetch_tile(columns.slice_rows(r, rows));
        Tile<rows> tile;
        Format::template product<rows>(tiles + r * steps, packed.panel(panel), steps, tile);
        put(tile, columns.slice_rows(r, rows), write);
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
