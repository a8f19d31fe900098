#include "models/families/bert.h"

#include <fmt/core.h>

#include <algorithm>

namespace longreach::models {
namespace {

// They are far beyond any published encoder, and keep products of sizes within 64 bits.
constexpr std::int64_t kMaxBertWidth = 1 << 16;
constexpr std::int64_t kMaxBertRows = 1 << 22;
constexpr std::int64_t kMaxBertLayers = 256;

// Whether it is a classifier with one label. A masked language model's encoder may serve as an embedder.
bool is_cross_encoder(const ConfigKeys& keys, const std::string& stem) {
  const std::vector<std::string> names = keys.texts("architectures");
  const auto is = [&](const char* head) { return std::ranges::count(names, stem + head) > 0; };
  if (!is("ForSequenceClassification")) {
    if (names.empty() || is("Model") || is("ForMaskedLM")) return false;
    keys.refuse("architectures", fmt::format("expected {0}Model or {0}ForSequenceClassification", stem));
  }
  const std::optional<ConfigKeys> labels = keys.section("id2label");
  if (labels ? labels->has("1") : keys.size("num_labels", 2, kMaxBertRows) != 1)
    keys.refuse(labels ? "id2label" : "num_labels", "a reranker must have one label");
  return true;
}

LayerConfig read_bert_layer(const ConfigKeys& keys, std::int64_t hidden_size) {
  const std::int64_t heads = keys.size("num_attention_heads", 12, kMaxBertWidth);
  if (hidden_size % heads != 0 || hidden_size / heads > kernels::kMaxHeadDim) {
    keys.refuse("num_attention_heads",
                fmt::format("it must divide hidden_size into heads of at most {}", kernels::kMaxHeadDim));
  }
  const std::string activation = keys.text("hidden_act", "gelu");
  if (activation != "gelu" && activation != "gelu_new" && activation != "gelu_pytorch_tanh")
    keys.refuse("hidden_act", "only gelu, gelu_new and gelu_pytorch_tanh are supported");
  return {.attention = {.heads = {heads, heads, hidden_size / heads},
                        .query = affine("attention.self.query"),
                        .key = affine("attention.self.key"),
                        .value = affine("attention.self.value"),
                        .output = affine("attention.output.dense")},
          .mlp = {.intermediate_size = keys.size("intermediate_size", 3072, kMaxBertWidth),
                  .gelu = activation == "gelu" ? kernels::Gelu::kErf : kernels::Gelu::kTanh,
                  .up = affine("intermediate.dense"),
                  .down = affine("output.dense")},
          .attention_norm = affine("attention.output.LayerNorm"),
          .mlp_norm = affine("output.LayerNorm")};
}

}  // namespace

BertConfig read_bert(const ConfigKeys& keys) {
  const std::string type = keys.text("model_type", "");
  const bool roberta = type == "xlm-roberta";
  if (type != "bert" && !roberta)
    keys.refuse("model_type", "an embedder or a reranker must be of the type bert or xlm-roberta");
  if (keys.text("position_embedding_type", "absolute") != "absolute")
    keys.refuse("position_embedding_type", "only absolute positions are supported");
  for (const char* key : {"is_decoder", "is_causal", "add_cross_attention"}) {
    if (keys.flag(key, false)) keys.refuse(key, "only bidirectional self-attention is supported");
  }
  if (keys.section("auto_map")) keys.refuse("auto_map", "an encoder with code of its own is not supported");
  if (keys.section("pruned_heads")) keys.refuse("pruned_heads", "every layer must have all its heads");
  if (keys.has("quantization_config")) keys.refuse("quantization_config", "use the unquantised encoder");

  TextEncoderConfig config{.hidden_size = keys.size("hidden_size", 768, kMaxBertWidth),
                           .vocabulary = keys.size("vocab_size", 30522, kMaxBertRows),
                           .positions = keys.size("max_position_embeddings", 512, kMaxBertRows),
                           // XLM-R counts positions from the one after its padding token's id.
                           .first_position = roberta ? keys.count("pad_token_id", 1, kMaxBertRows) + 1 : 0,
                           .token_types = keys.size("type_vocab_size", 2, kMaxBertRows),
                           .norm_epsilon = static_cast<float>(keys.positive("layer_norm_eps", 1e-12)),
                           .word_table = "embeddings.word_embeddings.weight",
                           .position_table = "embeddings.position_embeddings.weight",
                           .type_table = "embeddings.token_type_embeddings.weight",
                           .embedding_norm = affine("embeddings.LayerNorm"),
                           .layer_prefix = "encoder.layer.",
                           .layers = keys.size("num_hidden_layers", 12, kMaxBertLayers)};
  config.length = config.positions - config.first_position;
  if (config.length < 1) keys.refuse("max_position_embeddings", "it leaves no position after pad_token_id");
  config.layer = read_bert_layer(keys, config.hidden_size);
  if (is_cross_encoder(keys, roberta ? "XLMRoberta" : "Bert")) {
    config.pooler = affine(roberta ? "classifier.dense" : "pooler.dense");
    config.classifier = affine(roberta ? "classifier.out_proj" : "classifier");
  }
  return {std::move(config), roberta ? "roberta." : "bert."};
}

}  // namespace longreach::models
