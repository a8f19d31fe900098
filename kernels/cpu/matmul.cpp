#include "kernels/cpu/device.h"
#include "kernels/cpu/matmul_formats.h"

LONGREACH_BEGIN_ISA
namespace {

// From this many rows on, widening a panel for PairedInt8 pays.
constexpr std::int64_t kPairedRows = 8;

// One panel's columns of the result.
struct Target {
  Matrix out;
  Write write;
  const float* scales;  // Of the panel's int8 weights.

  template <class Vector, int Rows>
  void put(const Tile<Vector, Rows>& tile, std::int64_t first_row, const RowTerms* terms) const {
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
      LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
        Floats x;
        if constexpr (std::is_same_v<Vector, Ints>) {
          x = to_floats(tile.at[r][v]) * terms[r].scale * load(scales + v * kLanes);
        } else {
          x = tile.at[r][v];
        }
        float* to = out.row(first_row + r) + v * kLanes;
        const std::int64_t count = out.cols - v * kLanes;
        store_some(to, write == Write::kAdd ? x + load_some(to, count) : x, count);
      }
    }
  }
};

}  // namespace

reference::WeightLayout CpuDevice::layout(const Weights& weights) const {
  return {weights, kPanelWidth, weights.type == DType::kInt8 || weights.type == DType::kBF16 ? 2 : 1};
}

std::int64_t CpuDevice::matmul_scratch_bytes(const WorkLimits& limits) const {
  const std::int64_t inputs = round_up(limits.inputs, kInputStep);
  return (limits.rows + kTileRows) * (inputs * sizeof(float) + sizeof(RowTerms)) +
         pool_.threads() * PairedInt8::widened_vectors(inputs) * sizeof(Ints);
}

template <class Format>
void CpuDevice::multiply(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  using Input = typename Format::Input;
  constexpr int kRows = Format::kRows;
  constexpr bool kCanPair = std::is_same_v<Format, Int8Format> && !kFusedDot;
  const reference::WeightLayout packed = layout(weights);
  const std::int64_t inputs = packed.padded_inputs();

  const std::int64_t converted_bytes = round_up(in.rows, kRows) * inputs * sizeof(Input);
  auto* const scratch = inputs_.get<std::byte>(converted_bytes + in.rows * sizeof(RowTerms));
  auto* const converted = reinterpret_cast<Input*>(scratch);
  auto* const terms = reinterpret_cast<RowTerms*>(scratch + converted_bytes);
  pool_.for_ranges(ceil_div(in.rows, kRows), 2, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    for (std::int64_t r = begin * kRows; r < std::min(end * kRows, in.rows); ++r) {
      Input* tile = converted + r / kRows * kRows * inputs;
      terms[r] = Format::prepare(in.row(r), in.cols, tile + input_offset<Format>(r % kRows, 0));
    }
  });

  const bool paired = kCanPair && in.rows >= kPairedRows;
  Ints* const widened =
      paired ? panels_.get<Ints>(pool_.threads() * PairedInt8::widened_vectors(inputs)) : nullptr;
  const auto multiply_panel = [&](std::int64_t panel, int thread) {
    const std::int64_t first = panel * kPanelWidth;
    const Target target{out.slice_cols(first, std::min(kPanelWidth, weights.outputs - first)), write,
                        weights.type == DType::kInt8 ? packed.scales() + first : nullptr};
    const auto for_each_tile = [&](const auto& product) {
      for (std::int64_t r = 0; r < in.rows; r += kRows) {
        with_rows<kRows>(in.rows - r, [&](auto rows) { target.put(product(rows, r), r, terms + r); });
      }
    };
    if constexpr (kCanPair) {
      if (paired) {
        const PairedInt8 wide(packed.panel(panel), inputs,
                              widened + thread * PairedInt8::widened_vectors(inputs));
        return for_each_tile(
            [&](auto rows, std::int64_t r) { return wide.product<rows>(converted + r * inputs, terms + r); });
      }
    }
    for_each_tile([&](auto rows, std::int64_t r) {
      return Format::template product<rows>(converted + r * inputs, packed.panel(panel), inputs);
    });
  };

  // Few rows are bound by memory, and want long streams; many rows want the work spread evenly.
  if (in.rows > kRows) return pool_.for_each(packed.panels(), multiply_panel);
  pool_.for_ranges(packed.panels(), 1, [&](std::int64_t begin, std::int64_t end, int thread) {
    for (std::int64_t panel = begin; panel < end; ++panel) multiply_panel(panel, thread);
  });
}

void CpuDevice::matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  switch (weights.type) {
    case DType::kInt8:
      return multiply<Int8Format>(in, weights, out, write);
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
