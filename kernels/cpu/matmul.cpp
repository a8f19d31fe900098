#include "kernels/cpu/matmul_coded.h"
#include "kernels/cpu/matmul_loops.h"

LONGREACH_BEGIN_ISA
namespace {

// A thread's rows of one group of gates, and of what they gate. The gap spreads them over the cache's sets.
constexpr std::int64_t kGatedStride = 2 * kGroupInputs + 16;

bool is_coded(const Weights& weights) { return weights.type == DType::kInt8 || weights.type == DType::kInt4; }

// Calls body(format) for weights that are coded.
template <class Body>
void with_coded_format(const Weights& weights, bool wide_tiles, const Body& body) {
  const auto with_tiles = [&]<DType Type>() {
    if (wide_tiles) return body(CodedFormat<Type, kTileRows / CodedInputs::kRows>());
    body(CodedFormat<Type, 1>());
  };
  if (weights.type == DType::kInt8) return with_tiles.template operator()<DType::kInt8>();
  with_tiles.template operator()<DType::kInt4>();
}

}  // namespace

reference::WeightLayout CpuDevice::layout(const Weights& weights) const {
  return {weights, kPanelWidth, weights.type == DType::kBF16 ? 2 : 1};
}

std::int64_t CpuDevice::matmul_scratch_bytes(const WorkLimits& limits) const {
  const std::int64_t rows = std::min(std::max(limits.rows, limits.product_rows), kBandRows);
  return (round_up(rows, kTileRows) * round_up(limits.inputs, kGroupInputs) +
          pool_.threads() * rows * kGatedStride) *
         sizeof(float);
}

void CpuDevice::multiply_all(std::span<const Product> products) {
  switch (products.front().weights.type) {
    case DType::kInt4:
    case DType::kInt8:
      return with_coded_format(products.front().weights, wide_tiles_,
                               [&]<class Format>(Format) { multiply<Format>(products); });
    case DType::kBF16:
#ifdef LONGREACH_BFLOAT_DOT
      if (bfloat_dot_) return multiply<BFloatFormat>(products);
#endif
      return multiply<FloatFormat<DType::kBF16>>(products);
    case DType::kF16:
      return multiply<FloatFormat<DType::kF16>>(products);
    case DType::kF32:
      return multiply<FloatFormat<DType::kF32>>(products);
    default:
      return multiply_grouped(products);
  }
}

void CpuDevice::matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  for (std::int64_t first = 0; first < in.rows; first += kBandRows) {
    const std::int64_t rows = std::min(kBandRows, in.rows - first);
    const Product band{in.slice_rows(first, rows), weights, out.slice_rows(first, rows), write};
    multiply_all({&band, 1});
  }
}

// Both ways give the same bits.
void CpuDevice::gated_mlp(const Product& up, const Weights& down, Matrix out, Write write) {
  if (up.in.rows <= kTileRows || !is_coded(up.weights) || !is_coded(down) || up.bias != nullptr ||
      down.inputs % kGroupInputs != 0) {
    return Device::gated_mlp(up, down, out, write);
  }
  if (up.norm.weight != nullptr) rms_norm(up.in, up.norm.weight, up.norm.epsilon, up.norm.buffer);
  const ConstMatrix in = up.norm.weight != nullptr ? up.norm.buffer : up.in;
  for (std::int64_t first = 0; first < in.rows; first += kBandRows) {
    const std::int64_t rows = std::min(kBandRows, in.rows - first);
    gated_codes({.in = in.slice_rows(first, rows), .weights = up.weights, .gate = up.gate},
                {{nullptr, rows, down.inputs}, down, out.slice_rows(first, rows), write});
  }
}

void CpuDevice::gated_codes(const Product& up, const Product& down) {
  constexpr std::int64_t kRows = CodedInputs::kRows;
  constexpr std::int64_t kGroupPanels = kGroupInputs / kPanelWidth;
  const std::int64_t rows = up.in.rows;
  const std::int64_t groups = group_count(down.weights);
  auto* const gated =
      inputs_.get<CodedInputs::Input>(round_up(rows, kRows) * (groups + group_count(up.weights)));
  auto* const tiles = gated + round_up(rows, kRows) * groups;
  const Matrix rooms{gated_.get<float>(pool_.threads() * rows * kGatedStride), pool_.threads() * rows,
                     kGroupInputs, kGatedStride};
  prepare_tiles<CodedInputs>({&up, 1}, tiles);
  with_coded_format(up.weights, wide_tiles_, [&]<class Format>(Format) {
    const TileProduct<Format> product(tiles, layout(up.weights), Write::kOverwrite);
    const auto run = [&](std::int64_t /*product*/, Band band, std::int64_t begin, std::int64_t end,
                         int thread) {
      const Matrix gates = rooms.slice_rows(thread * rows, std::min(band.rows, rows - band.first));
      const Matrix ups = gates.slice_cols(kGroupInputs, kGroupInputs);
      for (std::int64_t group = begin; group < end; ++group) {
        product.multiply(band.first, group * kGroupPanels, (groups + group) * kGroupPanels, gates);
        product.multiply(band.first, (groups + group) * kGroupPanels, (group + 1) * kGroupPanels, ups);
        for (std::int64_t row = 0; row < gates.rows; row += kRows) {
          const Matrix tile = gates.slice_rows(row, std::min(kRows, gates.rows - row));
          gate_rows(up.gate, tile, ups.slice_rows(row, tile.rows), tile);
          CodedInputs::prepare(tile, 0, down.weights.rotated,
                               gated + (band.first + row) * groups + group * kRows);
        }
      }
    };
    share_strips(pool_, 1, groups, rows, kRows, run);
  });
  with_coded_format(down.weights, wide_tiles_, [&]<class Format>(Format) {
    multiply_tiles<Format>({&down, 1}, gated);
  });
}

LONGREACH_END_ISA
