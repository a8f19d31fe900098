#include "models/checkpoint/coded_tensor.h"

#include <algorithm>
#include <cmath>

namespace longreach::models {
namespace {

using kernels::CodeGrid;
using kernels::CodeGroup;
using kernels::DType;
using Bytes = const std::uint8_t* __restrict;

constexpr int kGroup = kernels::kCodeGroupInputs;
constexpr int kHalf = kGroup / 2;

float half_at(Bytes at) { return kernels::from_half(at[0] | at[1] << 8); }

// A scale of MXFP4 is a power of two, and its levels are in halves.
CodeGrid mxfp4_grid(std::uint8_t exponent) { return {std::ldexp(1.0F, exponent - 128), 16}; }

// Sets the grid of some halves of a group so that a weight is code * step - least. Where the step counts for
// nothing beside that, the codes become 0.
void set_grid(CodeGroup& group, int first_half, int halves, float step, float least) {
  constexpr float kLargestZero = 60000;
  const bool is_flat = std::abs(least) >= std::abs(step) * kLargestZero;
  if (is_flat) std::fill_n(group.codes.begin() + first_half * kHalf, halves * kHalf, 0);
  std::fill_n(group.grids.begin() + first_half, halves,
              is_flat ? CodeGrid{least, 1} : CodeGrid{step, least / step});
}

// The lower halves of 16 bytes, and then their upper halves.
void split_nibbles(Bytes from, CodeGroup& group) {
  for (int i = 0; i < kHalf; ++i) group.codes[i] = from[i] & 15;
  for (int i = 0; i < kHalf; ++i) group.codes[kHalf + i] = from[i] >> 4;
}

// Gives each of 32 codes `Bits` more, from bit `Place` on. They lie `shift` bits up in as many bytes.
template <int Bits, int Place>
void add_bits(Bytes from, int shift, CodeGroup& group) {
  for (int i = 0; i < kGroup; ++i)
    group.codes[i] = (Place > 0 ? group.codes[i] : 0) | (from[i] >> shift & ((1 << Bits) - 1)) << Place;
}

// Q4_0, Q4_1, Q5_0 and Q5_1: the step, any least value, any fifth bits, and the nibbles.
template <int Bits, bool HasLeast>
void read_plain_block(Bytes block, CodeGroup* group) {
  Bytes fifths = block + (HasLeast ? 4 : 2);
  split_nibbles(fifths + (Bits == 5 ? 4 : 0), *group);
  for (int i = 0; Bits == 5 && i < kGroup; ++i) group->codes[i] |= (fifths[i / 8] >> i % 8 & 1) << 4;
  if (HasLeast) return set_grid(*group, 0, 2, half_at(block), -half_at(block + 2));
  group->grids.fill({half_at(block), 1 << (Bits - 1)});
}

void read_q8_0(Bytes block, CodeGroup* group) {
  for (int i = 0; i < kGroup; ++i) group->codes[i] = block[2 + i] ^ 0x80;
  group->grids.fill({half_at(block), 128});
}

void read_mxfp4_block(Bytes block, CodeGroup* group) {
  split_nibbles(block + 1, *group);
  group->grids.fill(mxfp4_grid(block[0]));
}

// The K-quants have eight groups in a block, whose steps are small whole multiples of the block's.

void read_q2_k(Bytes block, CodeGroup* groups) {
  for (int g = 0; g < 8; ++g) {
    add_bits<2, 0>(block + 16 + g / 4 * kGroup, g % 4 * 2, groups[g]);
    for (int half = 0; half < 2; ++half) {
      const int both = block[2 * g + half];
      set_grid(groups[g], half, 1, half_at(block + 80) * (both & 15), half_at(block + 82) * (both >> 4));
    }
  }
}

void read_q3_k(Bytes block, CodeGroup* groups) {
  Bytes scales = block + 96;
  for (int g = 0; g < 8; ++g) {
    add_bits<2, 0>(block + 32 + g / 4 * kGroup, g % 4 * 2, groups[g]);
    add_bits<1, 2>(block, g, groups[g]);
    for (int i = 2 * g; i < 2 * g + 2; ++i) {
      const int multiple = (scales[i % 8] >> i / 8 * 4 & 15) | (scales[8 + i % 4] >> i / 4 * 2 & 3) << 4;
      groups[g].grids[i % 2] = {half_at(block + 108) * (multiple - 32), 4};
    }
  }
}

// Q4_K and Q5_K. The multiples of the last four groups borrow the top bits of those of the first four.
template <int Bits>
void read_k_block(Bytes block, CodeGroup* groups) {
  Bytes scales = block + 4;
  for (int g = 0; g < 8; ++g) {
    add_bits<4, 0>(block + (Bits == 5 ? 48 : 16) + g / 2 * kGroup, g % 2 * 4, groups[g]);
    if (Bits == 5) add_bits<1, 4>(block + 16, g, groups[g]);
    const auto multiple = [&](int which) {
      const int first = scales[4 * which + g % 4];
      return g < 4 ? first & 63 : (scales[4 + g] >> 4 * which & 15) | first >> 6 << 4;
    };
    set_grid(groups[g], 0, 2, half_at(block) * multiple(0), half_at(block + 2) * multiple(1));
  }
}

void read_q6_k(Bytes block, CodeGroup* groups) {
  for (int g = 0; g < 8; ++g) {
    add_bits<4, 0>(block + (g / 4 * 2 + g % 2) * kGroup, g % 4 / 2 * 4, groups[g]);
    add_bits<2, 4>(block + 128 + g / 4 * kGroup, g % 4 * 2, groups[g]);
    for (int half = 0; half < 2; ++half)
      groups[g].grids[half] = {half_at(block + 208) * static_cast<std::int8_t>(block[192 + 2 * g + half]),
                               32};
  }
}

struct GgmlType {
  std::string_view name;
  DType type;
  std::int64_t groups;  // In a block.
  std::int64_t bytes;
  void (*read)(Bytes block, CodeGroup* groups);
};

constexpr std::array kCodedTypes{GgmlType{"Q8_0", DType::kQ8, 1, 34, read_q8_0},
                                 GgmlType{"Q4_0", DType::kQ4, 1, 18, read_plain_block<4, false>},
                                 GgmlType{"Q4_1", DType::kQ4Zero, 1, 20, read_plain_block<4, true>},
                                 GgmlType{"Q5_0", DType::kQ5, 1, 22, read_plain_block<5, false>},
                                 GgmlType{"Q5_1", DType::kQ5Zero, 1, 24, read_plain_block<5, true>},
                                 GgmlType{"Q2_K", DType::kQ2, 8, 84, read_q2_k},
                                 GgmlType{"Q3_K", DType::kQ3, 8, 110, read_q3_k},
                                 GgmlType{"Q4_K", DType::kQ4Zero, 8, 144, read_k_block<4>},
                                 GgmlType{"Q5_K", DType::kQ5Zero, 8, 176, read_k_block<5>},
                                 GgmlType{"Q6_K", DType::kQ6, 8, 210, read_q6_k},
                                 GgmlType{"MXFP4", DType::kMxfp4, 1, 17, read_mxfp4_block}};

}  // namespace

std::optional<DType> grouped_type_of(std::string_view ggml_type) {
  const auto* found = std::ranges::find(kCodedTypes, ggml_type, &GgmlType::name);
  return found != kCodedTypes.end() ? std::optional(found->type) : std::nullopt;
}

std::string grouped_ggml_types() {
  std::string names;
  for (const GgmlType& type : kCodedTypes) names.append(names.empty() ? "" : ", ").append(type.name);
  return names;
}

std::optional<CodedTensor> CodedTensor::find(const TensorFiles& files, const std::string& name,
                                             std::vector<std::int64_t> shape) {
  if (const std::optional<DType> type = grouped_type_of(files.type_of(name)))
    return CodedTensor(files, files.require_as(files.type_of(name), name, shape), nullptr, *type);
  if (!files.contains(name + "_blocks") || shape.back() % kGroup != 0) return std::nullopt;
  shape.back() /= kGroup;
  const TensorInfo& scales = files.require_as("U8", name + "_scales", shape);
  shape.push_back(kHalf);
  return CodedTensor(files, files.require_as("U8", name + "_blocks", shape), &scales, DType::kMxfp4);
}

void CodedTensor::read(std::int64_t first, std::span<CodeGroup> groups) {
  if (scales_ != nullptr) return read_mxfp4(first, groups);
  const GgmlType& ggml = *std::ranges::find(kCodedTypes, files_->type_of(blocks_->name), &GgmlType::name);
  const std::int64_t blocks = std::ssize(groups) / ggml.groups;
  bytes_.resize(blocks * ggml.bytes);
  files_->read(*blocks_, first / ggml.groups * ggml.bytes, std::as_writable_bytes(std::span(bytes_)));
  for (std::int64_t block = 0; block < blocks; ++block)
    ggml.read(&bytes_[block * ggml.bytes], &groups[block * ggml.groups]);
}

// Unlike ggml's, these have neighbours in one byte.
void CodedTensor::read_mxfp4(std::int64_t first, std::span<CodeGroup> groups) {
  bytes_.resize(groups.size() * (kHalf + 1));
  const std::span<std::uint8_t> codes = std::span(bytes_).subspan(groups.size());
  files_->read(*scales_, first, std::as_writable_bytes(std::span(bytes_).first(groups.size())));
  files_->read(*blocks_, first * kHalf, std::as_writable_bytes(codes));
  for (std::size_t g = 0; g < groups.size(); ++g) {
    CodeGroup group;
    for (int i = 0; i < kHalf; ++i) {
      group.codes[2 * i] = codes[g * kHalf + i] & 15;
      group.codes[2 * i + 1] = codes[g * kHalf + i] >> 4;
    }
    group.grids.fill(mxfp4_grid(bytes_[g]));
    groups[g] = group;
  }
}

}  // namespace longreach::models
