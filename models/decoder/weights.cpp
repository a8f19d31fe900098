#include "models/decoder/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "kernels/half.h"
#include "models/error.h"

namespace longreach::models {
namespace {

using kernels::DType;

// Rows of a tensor of the checkpoint, and where they go: into a vector, such as a norm's gain, which counts
// as one row, or into some rows of a matrix.
struct Part {
  const TensorInfo* tensor = nullptr;
  float* vector = nullptr;
  kernels::Weights matrix;
  std::int64_t first_row = 0;
  std::int64_t rows = 1;
  std::int64_t first_stored_row = 0;

  std::int64_t row_bytes() const {
    return tensor->bytes / (tensor->shape.size() == 1 ? 1 : tensor->shape[0]);
  }
};

// Sorts rows that are grouped by KV head into all the queries, then the keys, then the values.
void add_ungrouped(const TensorInfo& tensor, const kernels::HeadShape& heads, const kernels::Weights& matrix,
                   std::vector<Part>& parts) {
  std::int64_t stored_row = 0;
  for (std::int64_t head = 0; head < heads.kv_heads; ++head) {
    const auto take = [&](std::int64_t section, std::int64_t rows) {
      parts.push_back({&tensor, nullptr, matrix, section + head * rows, rows, stored_row});
      stored_row += rows;
    };
    take(0, heads.group() * heads.dim);
    take(heads.query_width(), heads.dim);
    take(heads.query_width() + heads.kv_width(), heads.dim);
  }
}

std::vector<Part> list_parts(const DecoderConfig& config, const TensorFiles& tensors,
                             const DecoderWeights& weights) {
  using Sources = std::initializer_list<std::pair<std::string_view, std::int64_t>>;
  std::vector<Part> parts;
  const auto join = [&](float* vector, Sources sources) {
    for (const auto& [name, size] : sources) {
      parts.push_back({&tensors.require(name, std::vector{size}), vector});
      if (vector != nullptr) vector += size;
    }
  };
  // Tensors that share an input are stacked, to be multiplied at once.
  const auto stack = [&](const kernels::Weights& matrix, std::int64_t inputs, Sources sources) {
    std::int64_t first_row = 0;
    for (const auto& [name, rows] : sources) {
      parts.push_back({&tensors.require(name, std::vector{rows, inputs}), nullptr, matrix, first_row, rows});
      first_row += rows;
    }
  };
  stack(weights.embedding, config.width, {{config.embedding_tensor, config.vocabulary}});
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    const auto& [heads, mlp_width, rope_frequencies, rope_scale, sliding_window, names] = config.layers[i];
    const LayerWeights& layer = weights.layers[i];
    join(layer.attention_norm, {{names.attention_norm, config.width}});
    if (names.grouped_query_key_value.empty()) {
      stack(layer.query_key_value, config.width,
            {{names.query, heads.query_width()},
             {names.key, heads.kv_width()},
             {names.value, heads.kv_width()}});
    } else {
      const std::vector shape{heads.query_width() + 2 * heads.kv_width(), config.width};
      add_ungrouped(tensors.require(names.grouped_query_key_value, shape), heads, layer.query_key_value,
                    parts);
    }
    if (!names.query_bias.empty()) {
      join(layer.query_key_value_bias, {{names.query_bias, heads.query_width()},
                                        {names.key_bias, heads.kv_width()},
                                        {names.value_bias, heads.kv_width()}});
    }
    if (!names.query_norm.empty()) {
      join(layer.query_norm, {{names.query_norm, heads.dim}});
      join(layer.key_norm, {{names.key_norm, heads.dim}});
    }
    stack(layer.output, heads.query_width(), {{names.output, config.width}});
    join(layer.mlp_norm, {{names.mlp_norm, config.width}});
    stack(layer.gate_up, config.width, {{names.gate, mlp_width}, {names.up, mlp_width}});
    stack(layer.down, mlp_width, {{names.down, config.width}});
  }
  join(weights.final_norm, {{config.final_norm_tensor, config.width}});
  if (config.head_tensor != config.embedding_tensor)
    stack(weights.head, config.width, {{config.head_tensor, config.vocabulary}});
  return parts;
}

void load_vector(const Part& part, std::span<const std::byte> stored, kernels::Device& device) {
  std::vector<float> values(part.tensor->shape[0]);
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = kernels::load_element(part.tensor->type, stored.data(), i);
  copy_now(device, part.vector, values.data(), values.size() * sizeof(float));
}

}  // namespace

DecoderWeights place_weights(const DecoderConfig& config, DType type, const kernels::Footprint& device,
                             kernels::Arena& arena) {
  const auto norm = [&] { return arena.matrix(1, config.width).data; };
  const auto matrix = [&](std::int64_t outputs, std::int64_t inputs) {
    kernels::Weights placed{type, outputs, inputs};
    placed.data = arena.take(device.packed_bytes(placed));
    return placed;
  };
  DecoderWeights weights{.embedding = matrix(config.vocabulary, config.width)};
  for (const LayerConfig& layer : config.layers) {
    const std::int64_t projected = layer.heads.query_width() + 2 * layer.heads.kv_width();
    const auto head_norm = [&] {
      return layer.tensors.query_norm.empty() ? nullptr : arena.matrix(1, layer.heads.dim).data;
    };
    weights.layers.push_back({
        .attention_norm = norm(),
        .query_key_value = matrix(projected, config.width),
        .query_key_value_bias = layer.tensors.query_bias.empty() ? nullptr : arena.matrix(1, projected).data,
        .query_norm = head_norm(),
        .key_norm = head_norm(),
        .output = matrix(config.width, layer.heads.query_width()),
        .mlp_norm = norm(),
        .gate_up = matrix(2 * layer.mlp_width, config.width),
        .down = matrix(config.width, layer.mlp_width),
    });
  }
  weights.final_norm = norm();
  weights.head = config.head_tensor == config.embedding_tensor ? weights.embedding
                                                               : matrix(config.vocabulary, config.width);
  return weights;
}

DType check_tensors(const DecoderConfig& config, const TensorFiles& tensors) {
  const DecoderWeights nowhere{.layers = std::vector<LayerWeights>(config.layers.size())};
  std::optional<DType> common;
  const std::vector<Part> parts = list_parts(config, tensors, nowhere);
  std::set<std::string_view> used;
  for (const Part& part : parts) used.insert(part.tensor->name);
  for (const Part& part : parts) {
    const TensorInfo& tensor = *part.tensor;
    const std::string bias = tensor.name.substr(0, tensor.name.rfind('.')) + ".bias";
    if (tensors.contains(bias) && !used.contains(bias)) {
      throw ModelError(
          fmt::format("The checkpoint has {}, but its config.json describes a model without it.\n"
                      "Check that the two belong together.",
                      bias));
    }
    if (tensor.shape.size() == 2)
      common = common.value_or(tensor.type) == tensor.type ? tensor.type : DType::kF32;
  }
  return *common;
}

void load_weights(const DecoderConfig& config, const TensorFiles& tensors, const DecoderWeights& weights,
                  kernels::Device& device, const std::function<void(const Loaded&)>& report) {
  const std::vector<Part> parts = list_parts(config, tensors, weights);
  std::int64_t total = 0;
  for (const Part& part : parts) total += part.rows * part.row_bytes();
  std::int64_t done = 0;
  std::vector<std::byte> buffer(kLoadBufferBytes);
  for (const Part& part : parts) {
    const TensorInfo& tensor = *part.tensor;
    const std::int64_t rows = part.rows;
    const std::int64_t row_bytes = part.row_bytes();
    const std::int64_t step = std::clamp<std::int64_t>(kLoadBufferBytes / row_bytes, 1, rows);
    if (std::ssize(buffer) < step * row_bytes) buffer.resize(step * row_bytes);
    for (std::int64_t row = 0; row < rows; row += step) {
      const std::int64_t count = std::min(step, rows - row);
      const std::span<std::byte> stored = std::span(buffer).first(count * row_bytes);
      tensors.read(tensor, (part.first_stored_row + row) * row_bytes, stored);
      if (part.vector != nullptr) {
        load_vector(part, stored, device);
      } else {
        device.pack({tensor.type, part.first_row + row, count, stored.data()}, part.matrix);
      }
      report({tensor.type, stored, done += std::ssize(stored), total});
    }
  }
}

}  // namespace longreach::models
