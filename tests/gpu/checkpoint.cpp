#include "tests/gpu/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>

#include "kernels/half.h"
#include "tests/models/text/test_tokenizer.h"
#include "tests/support/safetensors_writer.h"

namespace longreach::test {
namespace {

struct Shape {
  std::string_view name;
  std::int64_t layers, width, mlp_width, vocabulary, trained_length;
  kernels::HeadShape heads;
};

constexpr Shape kShapes[] = {{"tiny", 2, 32, 48, 256, 1024, {2, 1, 16}},
                             {"small", 4, 512, 1408, 4096, 2048, {14, 2, 128}},
                             {"7b", 28, 3584, 18944, 152064, 32768, {28, 4, 128}}};

struct Tensor {
  std::string name;
  std::vector<std::int64_t> shape;

  std::int64_t count() const { return shape[0] * (shape.size() == 2 ? shape[1] : 1); }
};

std::vector<Tensor> tensors_of(const Shape& shape) {
  const auto& [name, layers, width, mlp_width, vocabulary, trained_length, heads] = shape;
  std::vector<Tensor> tensors{{"model.embed_tokens.weight", {vocabulary, width}},
                              {"model.norm.weight", {width}},
                              {"lm_head.weight", {vocabulary, width}}};
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const auto add = [&](std::string_view part, std::vector<std::int64_t> sizes) {
      tensors.push_back({fmt::format("model.layers.{}.{}", layer, part), std::move(sizes)});
    };
    add("input_layernorm.weight", {width});
    for (const char part : {'q', 'k', 'v'}) {
      const std::int64_t rows = part == 'q' ? heads.query_width() : heads.kv_width();
      add(fmt::format("self_attn.{}_proj.weight", part), {rows, width});
      add(fmt::format("self_attn.{}_proj.bias", part), {rows});
    }
    add("self_attn.o_proj.weight", {width, heads.query_width()});
    add("post_attention_layernorm.weight", {width});
    add("mlp.gate_proj.weight", {mlp_width, width});
    add("mlp.up_proj.weight", {mlp_width, width});
    add("mlp.down_proj.weight", {width, mlp_width});
  }
  return tensors;
}

std::ofstream create(const std::filesystem::path& path) {
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path, std::ios::binary);
  return file;
}

void write_values(const Tensor& tensor, std::mt19937& generator, std::ofstream& file) {
  // Drawing 7 billion values would take minutes. They repeat after a prime, so that no two rows are alike.
  constexpr std::int64_t kPeriod = 524287;
  // Matrices are large enough that attention is peaked, so that it matters which blocks are attended.
  std::normal_distribution<float> normal(
      tensor.name.ends_with("norm.weight") ? 1 : 0,
      tensor.shape.size() == 1 ? 0.1F : 1.5F / std::sqrt(tensor.shape[1] * 1.0F));
  std::vector<std::uint16_t> values(std::min(kPeriod, tensor.count()));
  for (std::uint16_t& value : values) value = kernels::to_bfloat(normal(generator));
  for (std::int64_t left = tensor.count(); left > 0; left -= kPeriod)
    file.write(reinterpret_cast<const char*>(values.data()), 2 * std::min(kPeriod, left));
}

}  // namespace

void write_checkpoint(std::string_view shape, const std::filesystem::path& folder, Values values) {
  const Shape* found = std::ranges::find(kShapes, shape, &Shape::name);
  if (found == std::end(kShapes)) throw std::invalid_argument("the shapes are tiny, small and 7b");
  const auto& [name, layers, width, mlp_width, vocabulary, trained_length, heads] = *found;
  std::filesystem::create_directories(folder);
  create(folder / "tokenizer.json") << TestTokenizer{}.json() << std::flush;
  create(folder / "config.json")
      << fmt::format(
             R"({{"model_type": "qwen2", "torch_dtype": "bfloat16", "rope_theta": 1e6, "num_hidden_layers": {},
        "hidden_size": {}, "intermediate_size": {}, "vocab_size": {}, "max_position_embeddings": {},
        "num_attention_heads": {}, "num_key_value_heads": {}, "head_dim": {}}})",
             layers, width, mlp_width, vocabulary, trained_length, heads.query_heads, heads.kv_heads,
             heads.dim)
      << std::flush;

  const std::vector<Tensor> tensors = tensors_of(*found);
  std::vector<std::string> entries;
  std::int64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    entries.push_back(fmt::format(R"("{}":{{"dtype":"BF16","shape":[{}],"data_offsets":[{},{}]}})",
                                  tensor.name, fmt::join(tensor.shape, ","), offset,
                                  offset + 2 * tensor.count()));
    offset += 2 * tensor.count();
  }
  std::ofstream file = create(folder / "model.safetensors");
  file << safetensors_header(fmt::format("{{{}}}", fmt::join(entries, ",")));
  if (values == Values::kZeros) {
    file.seekp(offset - 1, std::ios::cur).put(0);
    return file.close();
  }
  std::mt19937 generator(1);
  for (const Tensor& tensor : tensors) write_values(tensor, generator, file);
  file.close();
}

}  // namespace longreach::test
