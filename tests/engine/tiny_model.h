#pragma once

#include <fmt/core.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "engine/context.h"
#include "kernels/tensor.h"
#include "tests/models/text/test_tokenizer.h"
#include "tests/support/safetensors_writer.h"

namespace longreach::test {

// In the last two, every other layer is recurrent or has a rolling buffer. The hybrid has experts too.
enum class TinyFamily { kLlama, kHybrid, kGemma };

struct TinyShape {
  std::int64_t layers = 8;
  kernels::HeadShape heads{4, 2, 32};
  std::int64_t width = 64;
  std::int64_t mlp_width = 96;
  std::vector<std::string> words;  // Tokens from 256 on, which put off the control tokens.
  TinyFamily family = TinyFamily::kLlama;
};

// A checkpoint with synthetic weights, trained to 1,024 positions, whose tokens are bytes.
class TinyModel {
 public:
  static constexpr std::int64_t kVocabulary = 258;
  static constexpr Token kTurnStart = 256;
  static constexpr Token kTurnEnd = 257;

  // Changes the values of a tensor.
  using Edit = std::function<void(const std::string& name, std::vector<float>& values)>;

  explicit TinyModel(const Edit& edit) : TinyModel({}, edit) {}
  explicit TinyModel(const TinyShape& sizes = {}, const Edit& edit = {}) {
    const auto& [layers, heads, width, mlp_width, words, family] = sizes;
    const std::int64_t vocabulary = kVocabulary + std::ssize(words);
    dir_.write("config.json", fmt::format(R"({{{}, "vocab_size": {},
        "hidden_size": {}, "intermediate_size": {}, "num_hidden_layers": {}, "num_attention_heads": {},
        "num_key_value_heads": {}, "head_dim": {}, "max_position_embeddings": 1024, "eos_token_id": {},
        "tie_word_embeddings": false}})",
                                          keys_of(family), vocabulary, width, mlp_width, layers,
                                          heads.query_heads, heads.kv_heads, heads.dim, vocabulary - 1));
    dir_.write("tokenizer.json", TestTokenizer{.words = words,
                                               .added = {{"<|start|>"}, {"<|end|>"}},
                                               .model_json = R"("type": "BPE", "ignore_merges": true)"}
                                     .json());
    dir_.write("chat_template.jinja",
               "{% for m in messages %}<|start|>{{ m.role }}:{{ m.content | trim }}<|end|>{% endfor "
               "%}<|start|>assistant:");

    std::mt19937 generator(1);
    SafetensorsWriter writer;
    const auto add = [&](const std::string& name, const std::vector<std::int64_t>& shape) {
      const bool gain = shape.size() == 1;
      // Large enough that attention is peaked, so that it matters which blocks are attended.
      std::normal_distribution<float> normal(gain ? 1 : 0,
                                             gain ? 0.1F : 1.5F / std::sqrt(shape.back() * 1.0F));
      std::vector<float> values(gain ? shape[0] : shape[0] * shape[1]);
      for (float& value : values) value = normal(generator);
      if (edit) edit(name, values);
      writer.add(name, "F32", shape, std::as_bytes(std::span(values)));
    };
    add("model.embed_tokens.weight", {vocabulary, width});
    add("model.norm.weight", {width});
    add("lm_head.weight", {vocabulary, width});
    for (std::int64_t layer = 0; layer < layers; ++layer) {
      const auto name = [&](std::string_view part) {
        return fmt::format("model.layers.{}.{}.weight", layer, part);
      };
      add(name("input_layernorm"), {width});
      const bool hybrid = family == TinyFamily::kHybrid;
      if (hybrid && layer % 2 == 0) {
        for (const auto& [part, rows] : {std::pair{"qkv", 128}, {"z", 64}, {"a", 4}, {"b", 4}})
          add(name(fmt::format("linear_attn.in_proj_{}", part)), {rows, width});
        add(name("linear_attn.conv1d"), {128, 4});
        add(name("linear_attn.norm"), {16});
        add(name("linear_attn.out_proj"), {width, 64});
        // So slow a decay that the first page still counts after the last.
        for (const char* part : {"A_log", "dt_bias"})
          writer.add(fmt::format("model.layers.{}.linear_attn.{}", layer, part), "F32", {4},
                     std::as_bytes(std::span(kSlowDecay)));
      } else {
        add(name("self_attn.q_proj"), {heads.query_width() * (hybrid ? 2 : 1), width});
        add(name("self_attn.k_proj"), {heads.kv_width(), width});
        add(name("self_attn.v_proj"), {heads.kv_width(), width});
        add(name("self_attn.o_proj"), {width, heads.query_width()});
      }
      add(name("post_attention_layernorm"), {width});
      for (const std::string& mlp : mlps_of(family)) {
        add(name(mlp + ".gate_proj"), {mlp_width, width});
        add(name(mlp + ".up_proj"), {mlp_width, width});
        add(name(mlp + ".down_proj"), {width, mlp_width});
      }
      if (family == TinyFamily::kLlama) continue;
      for (const char* norm : {"self_attn.q_norm", "self_attn.k_norm"}) add(name(norm), {heads.dim});
      for (const char* norm : {"pre_feedforward_layernorm", "post_feedforward_layernorm"})
        add(name(norm), {width});
      add(name("mlp.gate"), {kExperts, width});
      add(name("mlp.shared_expert_gate"), {1, width});
    }
    writer.write(dir_.path() / "model.safetensors");
    model_.emplace(dir_.path());
  }

  const Model& operator*() const { return *model_; }
  const std::filesystem::path& path() const { return dir_.path(); }

  // With a window of one page and a budget of four blocks, 1,024 tokens reach every rule of attention.
  EngineOptions options() const {
    return {.threads = 2,
            .store = dir_.path() / "store",
            .attention = {.window = 256, .budget = 128, .dense_until = 512},
            .device = DeviceKind::kCpu,
            .embedder = kNoEncoder,
            .reranker = kNoEncoder};
  }

 private:
  static constexpr int kExperts = 12;
  static constexpr std::array<float, 4> kSlowDecay{-4, -3, -2, -1};

  static std::string keys_of(TinyFamily family) {
    if (family == TinyFamily::kLlama)
      return R"("architectures": ["LlamaForCausalLM"], "model_type": "llama")";
    if (family == TinyFamily::kGemma)
      return R"("model_type": "gemma3_text", "sliding_window": 300, "sliding_window_pattern": 2)";
    return fmt::format(R"("model_type": "qwen3_5_moe_text", "full_attention_interval": 2, "num_experts": {},
        "num_experts_per_tok": 1, "moe_intermediate_size": 96, "shared_expert_intermediate_size": 96,
        "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 16, "linear_value_head_dim": 16)",
                       kExperts);
  }

  static std::vector<std::string> mlps_of(TinyFamily family) {
    if (family != TinyFamily::kHybrid) return {"mlp"};
    std::vector<std::string> mlps{"mlp.shared_expert"};
    for (int expert = 0; expert < kExperts; ++expert) mlps.push_back(fmt::format("mlp.experts.{}", expert));
    return mlps;
  }

  TempDir dir_;
  std::optional<Model> model_;
};

inline std::vector<Token> random_tokens(std::size_t count, std::uint32_t seed = 5) {
  std::mt19937 generator(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(generator() % 256);
  return tokens;
}

}  // namespace longreach::test
