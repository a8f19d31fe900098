#pragma once

#include <fmt/core.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "engine/context.h"
#include "tests/models/text/test_tokenizer.h"
#include "tests/support/safetensors_writer.h"

namespace longreach::test {

// A Llama checkpoint with synthetic weights, trained to 1,024 positions, whose tokens are bytes.
class TinyModel {
 public:
  static constexpr std::int64_t kVocabulary = 258;
  static constexpr Token kTurnStart = 256;
  static constexpr Token kTurnEnd = 257;

  // `edit` may change the values of each tensor.
  explicit TinyModel(
      const std::function<void(const std::string& name, std::vector<float>& values)>& edit = {}) {
    dir_.write("config.json",
               R"({"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 258,
        "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 8, "num_attention_heads": 4,
        "num_key_value_heads": 2, "head_dim": 32, "max_position_embeddings": 1024, "eos_token_id": 257,
        "tie_word_embeddings": false})");
    dir_.write("tokenizer.json", TestTokenizer{.added = {{"<|start|>"}, {"<|end|>"}}}.json());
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
    add("model.embed_tokens.weight", {kVocabulary, 64});
    add("model.norm.weight", {64});
    add("lm_head.weight", {kVocabulary, 64});
    for (int layer = 0; layer < 8; ++layer) {
      const auto name = [&](const char* part) {
        return fmt::format("model.layers.{}.{}.weight", layer, part);
      };
      add(name("input_layernorm"), {64});
      add(name("self_attn.q_proj"), {128, 64});
      add(name("self_attn.k_proj"), {64, 64});
      add(name("self_attn.v_proj"), {64, 64});
      add(name("self_attn.o_proj"), {64, 128});
      add(name("post_attention_layernorm"), {64});
      add(name("mlp.gate_proj"), {96, 64});
      add(name("mlp.up_proj"), {96, 64});
      add(name("mlp.down_proj"), {64, 96});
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
            .attention = {.window = 256, .budget = 128, .dense_until = 512}};
  }

 private:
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
