#include "models/decoder/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "kernels/half.h"
#include "kernels/weight_codes.h"
#include "models/checkpoint/packed_matrix.h"
#include "models/error.h"

namespace longreach::models {
namespace {

using kernels::DType;

constexpr std::int64_t kRowBufferBytes = 4 << 20;

// A matrix of the checkpoint, in either form, or a vector, which counts as one row.
struct Source {
  std::string name;
  std::int64_t cols = 0;
  const TensorInfo* tensor = nullptr;
  std::optional<PackedMatrix> packed;

  DType type() const { return packed ? DType::kF32 : tensor->type; }
  std::int64_t row_bytes() const { return cols * size_of(type()); }
  std::int64_t stored_row_bytes() const { return packed ? packed->stored_row_bytes() : row_bytes(); }
};

// Rows of a source, and where they go: into a vector, such as a norm's gain, or into some rows of a matrix.
struct Part {
  Source source;
  float* vector = nullptr;
  kernels::Weights matrix;
  std::int64_t first_row = 0;
  std::int64_t rows = 1;
  std::int64_t first_stored_row = 0;
};

// Sorts rows that are grouped by KV head into all the queries, then the keys, then the values.
void add_ungrouped(const Source& source, const kernels::HeadShape& heads, const kernels::Weights& matrix,
                   std::vector<Part>& parts) {
  std::int64_t stored_row = 0;
  for (std::int64_t head = 0; head < heads.kv_heads; ++head) {
    const auto take = [&](std::int64_t section, std::int64_t rows) {
      parts.push_back({source, nullptr, matrix, section + head * rows, rows, stored_row});
      stored_row += rows;
    };
    take(0, heads.group() * heads.dim);
    take(heads.query_width(), heads.dim);
    take(heads.query_width() + heads.kv_width(), heads.dim);
  }
}

std::vector<Part> list_parts(const DecoderConfig& config, const TensorFiles& tensors,
                             const DecoderWeights& weights) {
  using Sources = std::initializer_list<std::pair<std::string, std::int64_t>>;
  std::vector<Part> parts;
  const auto join = [&](float* vector, Sources sources) {
    for (const auto& [name, size] : sources) {
      parts.push_back({{name, size, &tensors.require(name, std::vector{size})}, vector});
      if (vector != nullptr) vector += size;
    }
  };
  const auto find_matrix = [&](const std::string& name, std::int64_t outputs, std::int64_t inputs) {
    Source source{name, inputs};
    const bool in_layer = name != config.embedding_tensor && name != config.head_tensor;
    if (config.quantization &&
        ((in_layer && config.quantization->fits_int4) || PackedMatrix::holds(tensors, name))) {
      source.packed.emplace(tensors, *config.quantization, name, outputs, inputs);
    } else {
      source.tensor = &tensors.require(name, std::vector{outputs, inputs});
    }
    return source;
  };
  // Tensors that share an input are stacked, to be multiplied at once.
  const auto stack = [&](const kernels::Weights& matrix, std::int64_t inputs, Sources sources) {
    std::int64_t first_row = 0;
    for (const auto& [name, rows] : sources) {
      parts.push_back({find_matrix(name, rows, inputs), nullptr, matrix, first_row, rows});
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
      add_ungrouped(find_matrix(names.grouped_query_key_value, heads.query_width() + 2 * heads.kv_width(),
                                config.width),
                    heads, layer.query_key_value, parts);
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
  std::vector<float> values(part.source.cols);
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = kernels::load_element(part.source.type(), stored.data(), i);
  copy_now(device, part.vector, values.data(), values.size() * sizeof(float));
}

// GPTQ's tools give every matrix a bias, which is zeros if the model has none.
bool is_zeros(const TensorFiles& tensors, const std::string& name, std::int64_t count) {
  const TensorInfo& tensor = tensors.require(name, std::vector{count});
  std::vector<std::byte> bytes(tensor.bytes);
  tensors.read(tensor, 0, bytes);
  return std::ranges::count(bytes, std::byte{}) == tensor.bytes;
}

// The last matrix of an MLP makes the few huge activations in a model's first layers, and undoes them in its
// last. Rounding there costs the most: in SmolLM2, a sixth to two fifths of all that int4 loses.
bool is_delicate(std::int64_t layer, std::int64_t layers) { return layer < 4 || layer >= layers - 2; }

}  // namespace

std::int64_t load_buffer_bytes(const DecoderConfig& config) {
  // Beside the rows are their grids, or their codes on the way to a GPU.
  return 2 * kRowBufferBytes + (config.quantization ? PackedMatrix::kSlabBytes : 0);
}

DecoderWeights place_weights(const DecoderConfig& config, DType type, const kernels::Footprint& device,
                             kernels::Arena& arena) {
  const auto norm = [&] { return arena.matrix(1, config.width).data; };
  const auto place = [&](kernels::Weights weights) {
    weights.data = arena.take(device.packed_bytes(weights));
    return weights;
  };
  const bool keeps_codes = type == DType::kInt4 && config.quantization && config.quantization->fits_int4;
  const auto matrix = [&](std::int64_t outputs, std::int64_t inputs) {
    return place({type, outputs, inputs, nullptr, is_quantized(type) && !keeps_codes});
  };
  const kernels::Weights table = table_shape(config, type);
  DecoderWeights weights{.embedding = place(table)};
  for (const LayerConfig& layer : config.layers) {
    const std::int64_t projected = layer.heads.query_width() + 2 * layer.heads.kv_width();
    const auto head_norm = [&] {
      return layer.tensors.query_norm.empty() ? nullptr : arena.matrix(1, layer.heads.dim).data;
    };
    const bool spared = type == DType::kInt4 && !keeps_codes &&
                        is_delicate(std::ssize(weights.layers), std::ssize(config.layers));
    weights.layers.push_back({
        .attention_norm = norm(),
        .query_key_value = matrix(projected, config.width),
        .query_key_value_bias = layer.tensors.query_bias.empty() ? nullptr : arena.matrix(1, projected).data,
        .query_norm = head_norm(),
        .key_norm = head_norm(),
        .output = matrix(config.width, layer.heads.query_width()),
        .mlp_norm = norm(),
        .gate_up = matrix(2 * layer.mlp_width, config.width),
        .down = spared ? place({DType::kInt8, config.width, layer.mlp_width})
                       : matrix(config.width, layer.mlp_width),
    });
  }
  weights.final_norm = norm();
  weights.head = config.head_tensor == config.embedding_tensor ? weights.embedding : place(table);
  return weights;
}

DType check_tensors(const DecoderConfig& config, const TensorFiles& tensors) {
  const DecoderWeights nowhere{.layers = std::vector<LayerWeights>(config.layers.size())};
  std::optional<DType> common;
  const std::vector<Part> parts = list_parts(config, tensors, nowhere);
  std::set<std::string_view> used;
  for (const Part& part : parts) used.insert(part.source.name);
  for (const Part& part : parts) {
    const Source& source = part.source;
    const std::string bias = source.name.substr(0, source.name.rfind('.')) + ".bias";
    if (tensors.contains(bias) && !used.contains(bias) &&
        !(source.packed && is_zeros(tensors, bias, source.packed->outputs()))) {
      throw ModelError(
          fmt::format("The checkpoint has {}, but its config.json describes a model without it.\n"
                      "Check that the two belong together.",
                      bias));
    }
    if (source.tensor != nullptr && source.tensor->shape.size() == 1) continue;
    const DType type = source.packed ? source.packed->scale_type() : source.type();
    common = common.value_or(type) == type ? type : DType::kF32;
  }
  return *common;
}

void load_weights(const DecoderConfig& config, const TensorFiles& tensors, const DecoderWeights& weights,
                  kernels::Device& device, const std::function<void(const Loaded&)>& report) {
  const std::vector<Part> parts = list_parts(config, tensors, weights);
  std::int64_t total = 0;
  for (const Part& part : parts) total += part.rows * part.source.stored_row_bytes();
  std::int64_t done = 0;
  std::vector<float> buffer;
  std::vector<kernels::CodeGrid> grids;
  for (const Part& part : parts) {
    Source source = part.source;  // What a packed matrix reads goes with this copy.
    if (source.packed) source.packed->stop_at(part.first_stored_row + part.rows);
    const std::int64_t row_bytes = source.row_bytes();
    const std::int64_t step = std::clamp<std::int64_t>(kRowBufferBytes / row_bytes, 1, part.rows);
    const std::int64_t row_grids =
        part.matrix.type == DType::kInt4 && !part.matrix.mixed ? group_count(part.matrix) : 0;
    buffer.resize(std::max(kRowBufferBytes, row_bytes) / sizeof(float) + 1);
    grids.resize(step * row_grids);
    for (std::int64_t row = 0; row < part.rows; row += step) {
      const std::int64_t count = std::min(step, part.rows - row);
      const std::span<std::byte> stored = std::as_writable_bytes(std::span(buffer)).first(count * row_bytes);
      if (source.packed) {
        for (std::int64_t i = 0; i < count; ++i) {
          source.packed->read_row(part.first_stored_row + row + i,
                                  std::span(buffer).subspan(i * source.cols, source.cols),
                                  std::span(grids).subspan(i * row_grids, row_grids));
        }
      } else {
        tensors.read(*source.tensor, (part.first_stored_row + row) * row_bytes, stored);
      }
      if (part.vector != nullptr) {
        load_vector(part, stored, device);
      } else {
        device.pack({source.type(), part.first_row + row, count, stored.data(), grids.data()}, part.matrix);
      }
      report({source.type(), stored, done += count * source.stored_row_bytes(), total});
    }
  }
}

}  // namespace longreach::models
