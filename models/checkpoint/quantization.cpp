#include "models/checkpoint/quantization.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <string>

#include "kernels/code_groups.h"
#include "models/error.h"

namespace longreach::models {
namespace {

using kernels::ceil_div;

constexpr std::int64_t kLargestGroup = 1 << 20;
constexpr std::string_view kSupported = "AWQ, GPTQ, FP8 and MXFP4 are";

[[noreturn]] void refuse(const ConfigKeys& keys, std::string_view key, std::string_view supported) {
  keys.refuse(key, fmt::format("only {} supported.\nUse the original model, with --weights int8 or int4.",
                               supported));
}

std::string lower_text(const ConfigKeys& keys, std::string_view key, std::string_view fallback) {
  std::string text = keys.text(key, fallback);
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

// The layout is named by either key, according to the tool's version.
std::string read_format(const ConfigKeys& keys, const char* older_key, std::string_view fallback,
                        std::string_view other = {}) {
  const char* key = keys.has(older_key) ? older_key : "format";
  std::string format = lower_text(keys, key, fallback);
  if (format != fallback && (other.empty() || format != other))
    refuse(keys, key, fmt::format("the {} layout is", fallback));
  return format;
}

void read_awq(const ConfigKeys& keys, Quantization& quantization) {
  read_format(keys, "version", "gemm");
  if (quantization.bits != 4) refuse(keys, "bits", "4 bits are");
  if (!keys.flag("zero_point", true)) refuse(keys, "zero_point", "AWQ with zero points is");
  if (lower_text(keys, "backend", "autoawq") == "llm-awq") refuse(keys, "backend", "AutoAWQ's layout is");
  // These are never in four bits here, or are not loaded at all.
  constexpr std::array kExact{"lm_head", "gate", "in_proj_a", "in_proj_b", "visual", "mtp"};
  for (const std::string& module : keys.texts("modules_to_not_convert"))
    quantization.fits_int4 &=
        std::ranges::any_of(kExact, [&](const char* end) { return module.ends_with(end); });
}

void read_gptq(const ConfigKeys& keys, Quantization& quantization) {
  quantization.method = Quantization::Method::kGptq;
  quantization.zero_offset = read_format(keys, "checkpoint_format", "gptq", "gptq_v2") == "gptq" ? 1 : 0;
  if (quantization.bits != 4 && quantization.bits != 8) refuse(keys, "bits", "4 and 8 bits are");
  if (keys.flag("is_marlin_format", false)) refuse(keys, "is_marlin_format", "the gptq layout is");
  if (keys.section("dynamic")) refuse(keys, "dynamic", "one setting for all layers is");
  quantization.scattered = keys.flag("desc_act", false) && quantization.group_size;
  if (quantization.scattered || keys.has("modules_in_block_to_quantize")) quantization.fits_int4 = false;
}

std::string part_name(const std::string& name, const char* part) {
  return name.substr(0, name.rfind('.') + 1) + part;
}

}  // namespace

std::optional<Quantization> read_quantization(const ConfigKeys& config) {
  // MLX writes this key.
  if (config.has("quantization")) refuse(config, "quantization", kSupported);
  const std::optional<ConfigKeys> keys = config.section("quantization_config");
  if (!keys) return std::nullopt;
  const std::string method = lower_text(*keys, "quant_method", "");
  if (method == "mxfp4") return Quantization{.method = Quantization::Method::kMxfp4, .name = "MXFP4"};
  const bool has_floats = method == "compressed-tensors" && keys->text("format", "") == "float-quantized";
  if (method == "fp8" || method == "fbgemm_fp8" || has_floats) {
    const std::vector<std::int64_t> sides = keys->indices("weight_block_size", kLargestGroup);
    if (!sides.empty() && (sides.front() == 0 || sides.front() != sides.back()))
      refuse(*keys, "weight_block_size", "square blocks are");
    return Quantization{Quantization::Method::kFp8, 8, sides.empty() ? 128 : sides.front()};
  }
  if (method != "awq" && method != "gptq") refuse(*keys, "quant_method", kSupported);

  Quantization quantization{.bits = static_cast<int>(keys->size("bits", 4, 32))};
  if (keys->number("group_size", 128) != -1)
    quantization.group_size = keys->size("group_size", 128, kLargestGroup);
  quantization.fits_int4 =
      quantization.bits == 4 && quantization.group_size.value_or(0) % kernels::kCodeGroupInputs == 0;
  (method == "awq" ? read_awq : read_gptq)(*keys, quantization);
  return quantization;
}

bool PackedMatrix::holds(const TensorFiles& files, const std::string& name) {
  return files.contains(part_name(name, "qweight"));
}

PackedMatrix::PackedMatrix(const TensorFiles& files, const Quantization& quantization,
                           const std::string& name, std::int64_t outputs, std::int64_t inputs)
    : files_(files),
      quantization_(quantization),
      outputs_(outputs),
      inputs_(inputs),
      end_(outputs),
      word_codes_(32 / quantization.bits),
      groups_(ceil_div(inputs, quantization.group_size.value_or(inputs))),
      codes_(files.require_as("I32", part_name(name, "qweight"),
                              quantization.method == Quantization::Method::kAwq
                                  ? std::vector{inputs, ceil_div(outputs, word_codes_)}
                                  : std::vector{ceil_div(inputs, word_codes_), outputs})),
      zeros_(files.require_as("I32", part_name(name, "qzeros"),
                              std::vector{groups_, ceil_div(outputs, word_codes_)})),
      scales_(files.require(part_name(name, "scales"), std::vector{groups_, outputs})) {
  if (const std::string table = part_name(name, "g_idx"); quantization.scattered || files.contains(table))
    group_table_ = &files.require_as("I32", table, std::vector{inputs});
}

void PackedMatrix::read_row(std::int64_t row, std::span<float> weights, std::span<kernels::CodeGrid> grids) {
  if (group_of_.empty()) read_groups();
  if (row < slab_first_ || row >= slab_first_ + slab_rows_) read_slab(row);
  const std::int64_t local = row - slab_first_;
  const std::uint32_t mask = (1U << quantization_.bits) - 1;

  std::vector<kernels::CodeGrid> own(groups_);
  for (std::int64_t group = 0; group < groups_; ++group) {
    const std::uint32_t zero = output_code(slab_zeros_[local / word_codes_ * groups_ + group], row);
    const auto* scale = reinterpret_cast<const std::byte*>(&slab_scales_[local * groups_ + group]);
    own[group] = {kernels::load_element(scales_.type, scale, 0),
                  static_cast<float>((zero + quantization_.zero_offset) & mask)};
  }
  for (std::size_t i = 0; i < grids.size(); ++i) grids[i] = own[group_of_[i * kernels::kCodeGroupInputs]];

  const auto put = [&](std::int64_t input, std::uint32_t code) {
    const kernels::CodeGrid grid = own[group_of_[input]];
    weights[input] = (static_cast<float>(code) - grid.zero) * grid.step;
  };
  if (quantization_.method == Quantization::Method::kAwq) {
    const std::uint32_t* words = &slab_codes_[local / word_codes_ * inputs_];
    for (std::int64_t input = 0; input < inputs_; ++input) put(input, output_code(words[input], row));
    return;
  }
  const std::uint32_t* word = &slab_codes_[local * codes_.shape[0]];
  for (std::int64_t input = 0; input < inputs_; ++word) {
    for (int shift = 0; shift < 32 && input < inputs_; shift += quantization_.bits)
      put(input++, *word >> shift & mask);
  }
}

void PackedMatrix::stop_at(std::int64_t row) { end_ = row; }

void PackedMatrix::read_groups() {
  const std::int64_t size = quantization_.group_size.value_or(inputs_);
  group_of_.resize(inputs_);
  if (group_table_ == nullptr) {
    for (std::int64_t input = 0; input < inputs_; ++input)
      group_of_[input] = static_cast<std::int32_t>(input / size);
    return;
  }
  files_.read(*group_table_, 0, std::as_writable_bytes(std::span(group_of_)));
  for (std::int64_t input = 0; input < inputs_; ++input) {
    const std::int32_t group = group_of_[input];
    if (quantization_.fits_int4 ? group == input / size : group >= 0 && group < groups_) continue;
    throw ModelError(
        fmt::format("{} puts input {} in group {}, which the config's group_size and desc_act rule out.\n"
                    "Check that config.json and the weights belong together.",
                    group_table_->name, input, group));
  }
}

void PackedMatrix::read_slab(std::int64_t row) {
  const std::int64_t row_bytes = inputs_ * quantization_.bits / 8 + groups_ * 8;
  slab_first_ = row / word_codes_ * word_codes_;
  slab_rows_ = std::min(std::max<std::int64_t>(kSlabBytes / row_bytes / word_codes_, 1) * word_codes_,
                        end_ - slab_first_);
  const std::int64_t first_word = slab_first_ / word_codes_;
  const std::int64_t words = ceil_div(slab_rows_, word_codes_);
  for (auto* part : {&slab_codes_, &slab_zeros_, &slab_scales_}) *part = std::vector<std::uint32_t>();
  slab_codes_ = quantization_.method == Quantization::Method::kAwq
                    ? read_columns(codes_, first_word, words)
                    : read_columns(codes_, slab_first_, slab_rows_);
  slab_zeros_ = read_columns(zeros_, first_word, words);
  slab_scales_ = read_columns(scales_, slab_first_, slab_rows_);
}

std::vector<std::uint32_t> PackedMatrix::read_columns(const TensorInfo& tensor, std::int64_t first,
                                                      std::int64_t count) const {
  const std::int64_t rows = tensor.shape[0];
  const std::int64_t size = tensor.bytes / rows / tensor.shape[1];
  std::vector<std::uint32_t> columns(count * rows);
  std::vector<std::byte> piece(count * size);
  for (std::int64_t row = 0; row < rows; ++row) {
    files_.read(tensor, (row * tensor.shape[1] + first) * size, piece);
    for (std::int64_t i = 0; i < count; ++i) std::memcpy(&columns[i * rows + row], &piece[i * size], size);
  }
  return columns;
}

std::uint32_t PackedMatrix::output_code(std::uint32_t word, std::int64_t output) const {
  const std::int64_t index = output & (word_codes_ - 1);
  // AWQ has the even outputs first.
  const std::int64_t place =
      quantization_.method == Quantization::Method::kAwq ? index / 2 + index % 2 * 4 : index;
  return word >> (place * quantization_.bits) & ((1U << quantization_.bits) - 1);
}

}  // namespace longreach::models
