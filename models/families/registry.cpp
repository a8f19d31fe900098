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

const Family& find_family(const ConfigKeys& keys);

// Of a checkpoint whose towers for images or sound are not implemented.
DecoderConfig read_text_alone(const ConfigKeys& keys) {
  const std::string type(find_family(keys).model_type);
  const bool is_mistral = type == "mistral3";
  DecoderConfig config = read_language_model(keys, "text_config", is_mistral ? "mistral" : type + "_text");
  config.unread_towers = type;
  // Where a checkpoint has a head of its own after all, that counts.
  if (keys.flag("tie_word_embeddings", is_mistral)) config.head_tensor = config.embedding_tensor;
  config.other_prefixes = {{"model.language_model.", "model."}, {"language_model.", ""}};
  return config;
}

constexpr std::array kFamilies = {
    Family{"llama", "LlamaForCausalLM", read_llama},
    Family{"mistral", "MistralForCausalLM", read_mistral},
    Family{"qwen2", "Qwen2ForCausalLM", read_qwen2},
    Family{"qwen3", "Qwen3ForCausalLM", read_qwen3},
    Family{"qwen3_moe", "Qwen3MoeForCausalLM", read_qwen3_moe},
    Family{"qwen3_5_text", "Qwen3_5ForCausalLM", read_qwen3_5},
    Family{"qwen3_5", "Qwen3_5ForConditionalGeneration", read_text_alone},
    Family{"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM", read_qwen3_5_moe},
    Family{"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", read_text_alone},
    Family{"gemma3_text", "Gemma3ForCausalLM", read_gemma3},
    Family{"gemma3", "Gemma3ForConditionalGeneration", read_text_alone},
    Family{"gemma4_text", "Gemma4ForCausalLM", read_gemma4},
    Family{"gemma4", "Gemma4ForConditionalGeneration", read_text_alone},
    Family{"gemma4_unified_text", "Gemma4UnifiedForCausalLM", read_gemma4},
    Family{"gemma4_unified", "Gemma4UnifiedForConditionalGeneration", read_text_alone},
    Family{"gpt_oss", "GptOssForCausalLM", read_gpt_oss},
    Family{"phi3", "Phi3ForCausalLM", read_phi3},
    Family{"ministral3", "Ministral3ForCausalLM", read_ministral3},
    Family{"mistral3", "Mistral3ForConditionalGeneration", read_text_alone},
    Family{"internlm2", "InternLM2ForCausalLM", read_internlm2},
    Family{"granite", "GraniteForCausalLM", read_granite},
    Family{"granitemoe", "GraniteMoeForCausalLM", read_granite_moe},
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

}  // namespace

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

DecoderConfig read_family(std::string_view model_type, const ConfigKeys& keys) {
  return std::ranges::find(kFamilies, model_type, &Family::model_type)->read(keys);
}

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
