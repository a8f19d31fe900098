#include "models/decoder/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "kernels/half.h"
#include "models/error.h"

namespace longreach::models {
namespace {

using kernels::DType;

// A tensor of the checkpoint, and where it goes: into a norm's gain, or into some rows of a matrix.
struct Part {
  const TensorInfo* tensor = nullptr;
  float* gain = nullptr;
  kernels::Weights matrix;
  std::int64_t first_row = 0;
};

std::vector<Part> list_parts(const DecoderConfig& config, const TensorFiles& tensors,
                             const DecoderWeights& weights) {
  std::vector<Part> parts;
  const auto norm = [&](const std::string& name, float* gain) {
    parts.push_back({&tensors.require(name, std::vector{config.width}), gain});
  };
  // Tensors that share an input are stacked, to be multiplied at once.
  const auto stack = [&](const kernels::Weights& matrix, std::int64_t inputs,
                         std::initializer_list<std::pair<std::string_view, std::int64_t>> sources) {
    std::int64_t first_row = 0;
    for (const auto& [name, rows] : sources) {
      parts.push_back({&tensors.require(name, std::vector{rows, inputs}), nullptr, matrix, first_row});
      first_row += rows;
    }
  };
  stack(weights.embedding, config.width, {{config.embedding_tensor, config.vocabulary}});
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    const auto& [heads, mlp_width, rope, names] = config.layers[i];
    const LayerWeights& layer = weights.layers[i];
    norm(names.attention_norm, layer.attention_norm);
    stack(
        layer.query_key_value, config.width,
        {{names.query, heads.query_width()}, {names.key, heads.kv_width()}, {names.value, heads.kv_width()}});
    stack(layer.output, heads.query_width(), {{names.output, config.width}});
    norm(names.mlp_norm, layer.mlp_norm);
    stack(layer.gate_up, config.width, {{names.gate, mlp_width}, {names.up, mlp_width}});
    stack(layer.down, mlp_width, {{names.down, config.width}});
  }
  norm(config.final_norm_tensor, weights.final_norm);
  if (config.head_tensor != config.embedding_tensor)
    stack(weights.head, config.width, {{config.head_tensor, config.vocabulary}});
  return parts;
}

void load_gain(const Part& part, std::span<const std::byte> stored, kernels::Device& device) {
  std::vector<float> gain(part.tensor->shape[0]);
  for (std::int64_t i = 0; i < std::ssize(gain); ++i)
    gain[i] = kernels::load_element(part.tensor->type, stored.data(), i);
  copy_now(device, part.gain, gain.data(), gain.size() * sizeof(float));
}

}  // namespace

DecoderWeights place_weights(const DecoderConfig& config, DType type, const kernels::Device& device,
                             kernels::Arena& arena) {
  const auto norm = [&] { return arena.matrix(1, config.width).data; };
  const auto matrix = [&](std::int64_t outputs, std::int64_t inputs) {
    kernels::Weights placed{type, outputs, inputs};
    placed.data = arena.take(device.packed_bytes(placed));
    return placed;
  };
  DecoderWeights weights{.embedding = matrix(config.vocabulary, config.width)};
  for (const LayerConfig& layer : config.layers) {
    weights.layers.push_back({
        .attention_norm = norm(),
        .query_key_value = matrix(layer.heads.query_width() + 2 * layer.heads.kv_width(), config.width),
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
  for (const Part& part : list_parts(config, tensors, nowhere)) {
    const TensorInfo& tensor = *part.tensor;
    const std::string bias = tensor.name.substr(0, tensor.name.rfind('.')) + ".bias";
    if (tensors.contains(bias)) {
      throw ModelError(
          fmt::format("The checkpoint has {}, but its config.json describes a model without biases.\n"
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
  for (const Part& part : parts) total += part.tensor->bytes;
  std::int64_t done = 0;
  std::vector<std::byte> buffer(kLoadBufferBytes);
  for (const Part& part : parts) {
    const TensorInfo& tensor = *part.tensor;
    const std::int64_t rows = part.gain != nullptr ? 1 : tensor.shape[0];
    const std::int64_t row_bytes = tensor.bytes / rows;
    const std::int64_t step = std::clamp<std::int64_t>(kLoadBufferBytes / row_bytes, 1, rows);
    if (std::ssize(buffer) < step * row_bytes) buffer.resize(step * row_bytes);
    for (std::int64_t row = 0; row < rows; row += step) {
      const std::int64_t count = std::min(step, rows - row);
      const std::span<std::byte> stored = std::span(buffer).first(count * row_bytes);
      tensors.read(tensor, row * row_bytes, stored);
      if (part.gain != nullptr) {
        load_gain(part, stored, device);
      } else {
        device.pack({tensor.type, part.first_row + row, count, stored.data()}, part.matrix);
      }
      report({tensor.type, stored, done += std::ssize(stored), total});
    }
  }
}

}  // namespace longreach::models
