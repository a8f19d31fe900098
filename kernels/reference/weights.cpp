#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "kernels/half.h"
#include "kernels/reference/device.h"

namespace longreach::kernels::reference {
namespace {

// The groups of one output of quantised weights.
class CodedRow {
 public:
  CodedRow(const WeightLayout& layout, std::int64_t output)
      : type_(layout.weights.type),
        width_(layout.width),
        panel_(layout.panel(output / width_)),
        lane_(output % width_) {}

  void put(std::int64_t group, const CodedGroup& coded) const {
    const auto quads = std::bit_cast<Quads>(coded.codes);
    for (std::int64_t i = 0; i < words(); ++i) {
      const std::uint32_t bits = type_ == DType::kInt8 ? quads[i] : quads[2 * i] | quads[2 * i + 1] << 4;
      std::memcpy(word(group, i), &bits, sizeof bits);
    }
    std::memcpy(step(group), &coded.step, sizeof(Half));
    if (type_ == DType::kInt4) std::memcpy(zero(group), &coded.zero, sizeof(Half));
  }

  CodedGroup get(std::int64_t group) const {
    Quads quads;
    for (std::int64_t i = 0; i < std::ssize(quads); ++i) {
      std::memcpy(&quads[i], word(group, type_ == DType::kInt8 ? i : i / 2), sizeof quads[i]);
      if (type_ == DType::kInt4) quads[i] = quads[i] >> (i % 2 * 4) & 0x0F0F0F0F;
    }
    CodedGroup coded{.codes = std::bit_cast<decltype(coded.codes)>(quads), .zero = to_half(kInt8Zero)};
    std::memcpy(&coded.step, step(group), sizeof(Half));
    if (type_ == DType::kInt4) std::memcpy(&coded.zero, zero(group), sizeof(Half));
    return coded;
  }

 private:
  using Quads = std::array<std::uint32_t, kGroupInputs / 4>;

  std::int64_t words() const { return WeightLayout::code_bytes(type_) / 4; }
  std::byte* start(std::int64_t group) const {
    return panel_ + group * width_ * WeightLayout::group_bytes(type_);
  }
  std::byte* word(std::int64_t group, std::int64_t i) const {
    return start(group) + (i * width_ + lane_) * 4;
  }
  std::byte* step(std::int64_t group) const { return start(group) + words() * width_ * 4 + lane_ * 2; }
  std::byte* zero(std::int64_t group) const { return step(group) + width_ * 2; }

  DType type_;
  std::int64_t width_;
  std::byte* panel_;
  std::int64_t lane_;
};

// Calls move(in the layout, in `group`, size) for each word and half of one group of one output.
template <class Move>
[[gnu::always_inline]] inline void for_each_part(const WeightLayout& layout, const CodeFormat& format,
                                                 std::byte* panel, std::int64_t lane, std::int64_t index,
                                                 PackedGroup& group, const Move& move) {
  std::byte* start = panel + index * layout.width * format.bytes();
  for (int i = 0; i < format.bits; ++i) move(start + (i * layout.width + lane) * 4, &group.words[i], 4);
  start += format.bits * layout.width * 4;
  for (int i = 0; i < format.halves(); ++i) move(start + (i * layout.width + lane) * 2, &group.halves[i], 2);
}

void pack_grouped_row(const WeightLayout& layout, std::int64_t output, const CodeGroup* groups) {
  with_grouped_type(layout.weights.type, [&](auto type) {
    constexpr CodeFormat kFormat(type);
    std::byte* panel = layout.panel(output / layout.width);
    const std::int64_t lane = output % layout.width;
    for (std::int64_t index = 0; index < layout.weights.inputs / kCodeGroupInputs; ++index) {
      PackedGroup packed(kFormat, groups[index]);
      for_each_part(layout, kFormat, panel, lane, index, packed,
                    [](void* to, const void* from, int size) { std::memcpy(to, from, size); });
    }
  });
}

void unpack_grouped_row(const WeightLayout& layout, std::int64_t output, float* row) {
  const CodeFormat format(layout.weights.type);
  for (std::int64_t index = 0; index < layout.weights.inputs / kCodeGroupInputs; ++index) {
    PackedGroup packed;
    for_each_part(layout, format, layout.panel(output / layout.width), output % layout.width, index, packed,
                  [](const void* from, void* to, int size) { std::memcpy(to, from, size); });
    const CodeGroup group = packed.unpack(format);
    for (std::int64_t i = 0; i < kCodeGroupInputs; ++i) *row++ = group.weight(format, i);
  }
}

void unpack_row(const WeightLayout& layout, std::int64_t output, float* row) {
  const Weights& weights = layout.weights;
  if (is_grouped(weights.type)) return unpack_grouped_row(layout, output, row);
  if (!is_quantized(weights.type)) {
    return with_float_type(weights.type, [&](auto type) {
      layout.for_each_input(output, [&](std::int64_t input, std::int64_t element) {
        if (input < weights.inputs) row[input] = load_element(type, weights.data, element);
      });
    });
  }
  for (std::int64_t first = 0; first < weights.inputs; first += kGroupInputs) {
    const CodedGroup coded = CodedRow(layout, output).get(first / kGroupInputs);
    std::array<float, kGroupInputs> values;
    for (std::int64_t i = 0; i < kGroupInputs; ++i) values[i] = coded.weight(i);
    if (weights.rotated) hadamard(values);
    std::copy_n(values.begin(), std::min(kGroupInputs, weights.inputs - first), row + first);
  }
}

}  // namespace

void ReferenceDevice::quantize_row(const StoredRows& rows, std::int64_t row, const Weights& weights,
                                   std::span<CodedGroup> out) const {
  for (std::int64_t group = 0; group < std::ssize(out); ++group)
    out[group] = quantize(rows, row, group, weights);
}

void ReferenceDevice::pack(const StoredRows& rows, const Weights& weights) {
  const WeightLayout packed = layout(weights);
  pool_.for_ranges(rows.count, packed.width, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    std::vector<float> row(packed.padded_inputs());
    std::vector<CodedGroup> groups(group_count(weights));
    for (std::int64_t r = begin; r < end; ++r) {
      if (is_grouped(weights.type)) {
        pack_grouped_row(packed, rows.first + r, rows.groups + r * weights.inputs / kCodeGroupInputs);
        continue;
      }
      if (is_quantized(weights.type)) {
        quantize_row(rows, r, weights, groups);
        const CodedRow coded(packed, rows.first + r);
        for (std::int64_t group = 0; group < std::ssize(groups); ++group) coded.put(group, groups[group]);
        continue;
      }
      with_float_type(rows.type, [&](auto type) {
        for (std::int64_t c = 0; c < weights.inputs; ++c)
          row[c] = load_element(type, rows.data, r * weights.inputs + c);
      });
      with_float_type(weights.type, [&](auto type) {
        packed.for_each_input(rows.first + r, [to = weights.data, from = row.data(), type](
                                                  std::int64_t input, std::int64_t element) {
          store_element(type, to, element, from[input]);
        });
      });
    }
  });
}

void ReferenceDevice::embed(const Weights& table, std::span<const std::int32_t> tokens, Matrix out) {
  for_each_row(out, [&](std::int64_t r) { unpack_row(layout(table), tokens[r], out.row(r)); });
}

void ReferenceDevice::matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  pool_.for_ranges(weights.outputs, 1, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    std::vector<float> row(weights.inputs);
    for (std::int64_t output = begin; output < end; ++output) {
      unpack_row(layout(weights), output, row.data());
      for (std::int64_t r = 0; r < in.rows; ++r) {
        const float sum = std::inner_product(row.begin(), row.end(), in.row(r), 0.0F);
        out.row(r)[output] = write == Write::kAdd ? out.row(r)[output] + sum : sum;
      }
    }
  });
}

}  // namespace longreach::kernels::reference
