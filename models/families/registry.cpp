#include "models/families/registry.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>

#include "models/checkpoint/quantization.h"
#include "models/families/family.h"
#include "models/families/vision_family.h"

namespace longreach::models {
namespace {

struct Family {
  std::string_view model_type;
  std::string_view architecture;
  DecoderConfig (*read)(const ConfigKeys&);
};

constexpr std::array kFamilies = {
    Family{"llama", "LlamaForCausalLM", read_llama},
    Family{"mistral", "MistralForCausalLM", read_mistral},
    Family{"qwen2", "Qwen2ForCausalLM", read_qwen2},
    Family{"qwen3", "Qwen3ForCausalLM", read_qwen3},
    Family{"internlm2", "InternLM2ForCausalLM", read_internlm2},
    Family{"granite", "GraniteForCausalLM", read_granite},
    Family{"granitemoehybrid", "GraniteMoeHybridForCausalLM", read_granite4},
    Family{"smollm3", "SmolLM3ForCausalLM", read_smollm3},
    Family{"internvl_chat", "InternVLChatModel", read_internvl},
    Family{"internvl", "InternVLForConditionalGeneration", read_converted_internvl},
    Family{"minicpmv", "MiniCPMV", read_minicpmv},
    Family{"idefics3", "Idefics3ForConditionalGeneration", read_smolvlm},
    Family{"smolvlm", "SmolVLMForConditionalGeneration", read_smolvlm}};

// Either key may be absent, but neither may disagree: a classifier has the model_type of its family.
const Family& find_family(const ConfigKeys& keys) {
  const std::string type = keys.text("model_type", "");
  const std::vector<std::string> architectures = keys.texts("architectures");
  std::string supported;
  for (const Family& family : kFamilies) {
    const bool listed = std::ranges::count(architectures, family.architecture) > 0;
    if (type == family.model_type ? listed || architectures.empty() : listed && type.empty()) return family;
    if (!supported.empty()) supported += ", ";
    supported.append(family.architecture).append(" (").append(family.model_type).append(")");
  }
  const bool type_is_known = std::ranges::count(kFamilies, type, &Family::model_type) > 0;
  keys.refuse(type_is_known || (type.empty() && !architectures.empty()) ? "architectures" : "model_type",
              "this architecture is not supported.\nTry ibm-granite/granite-3.3-2b-instruct, or another "
              "model that is one of: " +
                  supported + ".");
}

std::optional<kernels::DType> read_stored_type(const ConfigKeys& keys) {
  const std::string name = keys.text("dtype", keys.text("torch_dtype", ""));
  if (name == "bfloat16") return kernels::DType::kBF16;
  if (name == "float16") return kernels::DType::kF16;
  if (name == "float32") return kernels::DType::kF32;
  return std::nullopt;
}

void add_stop_tokens(const ConfigKeys& keys, std::int64_t vocabulary, std::vector<Token>& tokens) {
  for (const std::int64_t id : keys.indices("eos_token_id", vocabulary)) {
    if (std::ranges::count(tokens, id) == 0) tokens.push_back(static_cast<Token>(id));
  }
}

// Files in use say 0 or -1 for no top_k, 0 for no penalty, and 0 for a top_p that keeps the best token alone.
SamplingDefaults read_sampling(const ConfigKeys& keys) {
  using Limits = std::numeric_limits<float>;
  const auto within = [&](std::string_view key, double fallback, float least, float most) {
    return static_cast<float>(std::clamp<double>(keys.number(key, fallback), least, most));
  };
  SamplingDefaults sampling{.top_p = within("top_p", 1, Limits::min(), 1),
                            .top_k = static_cast<std::int64_t>(within("top_k", 0, 0, kMaxVocabulary)),
                            .min_p = within("min_p", 0, 0, 1)};
  if (keys.has("temperature")) sampling.temperature = within("temperature", 0, 0, Limits::max());
  if (!keys.flag("do_sample", true)) sampling.temperature = 0;
  if (const float penalty = within("repetition_penalty", 1, 0, Limits::max()); penalty > 0)
    sampling.repetition_penalty = penalty;
  return sampling;
}

}  // namespace

DecoderConfig read_language_model(const ConfigKeys& keys, std::string_view section,
                                  std::string_view usual_type) {
  const ConfigKeys text = require_section(keys, section);
  // Its architecture is often the name of a class that was never published.
  const std::string type = text.text("model_type", usual_type);
  const auto* family = std::ranges::find(kFamilies, type, &Family::model_type);
  DecoderConfig config = (family != kFamilies.end() ? *family : find_family(text)).read(text);
  if (config.vision) text.refuse("model_type", "expected a model of text");
  config.stored_type = read_stored_type(text);
  config.quantization = read_quantization(text);
  if (text.has("eos_token_id")) config.stop_tokens.clear();
  add_stop_tokens(text, config.vocabulary, config.stop_tokens);
  return config;
}

DecoderConfig read_config(const std::filesystem::path& config,
                          const std::optional<std::filesystem::path>& generation_config) {
  const ConfigKeys keys(config);
  const Family& family = find_family(keys);
  if (!keys.flag("is_causal", true)) keys.refuse("is_causal", "only causal attention is supported");

  DecoderConfig decoder = family.read(keys);
  if (const auto type = read_stored_type(keys)) decoder.stored_type = type;
  if (const auto quantization = read_quantization(keys)) decoder.quantization = quantization;

  std::vector<Token> stops;
  add_stop_tokens(keys, decoder.vocabulary, stops);
  if (generation_config) {
    const ConfigKeys generation(*generation_config);
    add_stop_tokens(generation, decoder.vocabulary, stops);
    decoder.sampling = read_sampling(generation);
  }
  if (!stops.empty() || keys.is_null("eos_token_id")) decoder.stop_tokens = std::move(stops);
  return decoder;
}

}  // namespace longreach::models
