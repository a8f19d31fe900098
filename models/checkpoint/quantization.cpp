#include "models/checkpoint/quantization.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <string>

#include "kernels/weight_codes.h"

namespace longreach::models {
namespace {

constexpr std::int64_t kLargestGroup = 1 << 20;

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
  for (const std::string& module : keys.texts("modules_to_not_convert"))
    quantization.fits_int4 &= module == "lm_head";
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

}  // namespace

std::optional<Quantization> read_quantization(const ConfigKeys& config) {
  // MLX writes this key.
  if (config.has("quantization")) refuse(config, "quantization", "AWQ and GPTQ are");
  const std::optional<ConfigKeys> keys = config.section("quantization_config");
  if (!keys) return std::nullopt;
  const std::string method = lower_text(*keys, "quant_method", "");
  if (method != "awq" && method != "gptq") refuse(*keys, "quant_method", "AWQ and GPTQ are");

  Quantization quantization{.bits = static_cast<int>(keys->size("bits", 4, 32))};
  if (keys->number("group_size", 128) != -1)
    quantization.group_size = keys->size("group_size", 128, kLargestGroup);
  quantization.fits_int4 =
      quantization.bits == 4 && quantization.group_size.value_or(0) % kernels::kGroupInputs == 0;
  (method == "awq" ? read_awq : read_gptq)(*keys, quantization);
  return quantization;
}

}  // namespace longreach::models
