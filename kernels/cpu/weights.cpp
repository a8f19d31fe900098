#include "kernels/cpu/device.h"
#include "kernels/cpu/hadamard.h"

LONGREACH_BEGIN_ISA
namespace {

Floats load_stored(DType type, const std::byte* from) {
  using Narrow = std::uint16_t __attribute__((vector_size(2 * kLanes)));
  if (type == DType::kF32) return load(from);
  if (type == DType::kF16) return load_halves(reinterpret_cast<const Half*>(from));
  return Floats(__builtin_convertvector(load<Narrow>(from), Ints) << 16);
}

}  // namespace

// The time to load a model is mostly this. Each stage is taken for all groups before the next, so that their
// long chains run side by side.
void CpuDevice::quantize_row(const StoredRows& rows, std::int64_t row, const Weights& weights,
                             std::span<CodedGroup> out) const {
  if (weights.type != DType::kInt8 || weights.inputs % kGroupInputs != 0)
    return ReferenceDevice::quantize_row(rows, row, weights, out);
  constexpr std::size_t kAtOnce = 8;
  const std::byte* from = rows.data + row * weights.inputs * size_of(rows.type);
  for (; !out.empty(); out = out.subspan(std::min(kAtOnce, out.size()))) {
    const std::size_t count = std::min(kAtOnce, out.size());
    alignas(64) std::array<float, kGroupInputs> rotated[kAtOnce];
    for (std::size_t g = 0; g < count; ++g) {
      Group x;
      LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupVectors; ++i, from += kLanes * size_of(rows.type))
        x[i] = load_stored(rows.type, from);
      hadamard_unscaled(x);
      LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupVectors; ++i)
        store(rotated[g].data() + i * kLanes, x[i] / 8);
    }
    for (std::size_t g = 0; g < count; ++g) out[g].step = int8_step(rotated[g]);
    for (std::size_t g = 0; g < count; ++g) {
      out[g].zero = to_half(kInt8Zero);
      const float inverse = inverse_step(out[g].step);
      LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupInputs; i += kLanes) {
        const Floats codes = min(max(load(&rotated[g][i]) * inverse + kInt8Zero, Floats{}), splat(255));
        store_bytes(reinterpret_cast<std::int8_t*>(&out[g].codes[i]), round_to_ints(codes) << 24 >> 24);
      }
    }
  }
}

LONGREACH_END_ISA
