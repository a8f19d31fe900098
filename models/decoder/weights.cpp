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
using kernels::kGroupInputs;

constexpr std::int64_t kRowBufferBytes = 4 << 20;

// A matrix of the checkpoint, in either form, or a vector, which counts as one row.
struct Source {
  std::string name;
  std::int64_t cols = 0;
  const TensorInfo* tensor = nullptr;
  std::optional<PackedMatrix> packed;

  DType type() const { return packed ? DType::kF32 : tensor->type; }
};

// Some rows and columns of a source, and where they go: into a vector, such as a norm's gain, or into the
// rows of a matrix from `first_row` on.
struct Part {
  Source source;
  Slice rows;
  Slice cols;
  float* vector = nullptr;
  kernels::Weights matrix;
  std::int64_t first_row = 0;

  std::int64_t row_bytes() const { return cols.count * size_of(source.type()); }
  std::int64_t stored_row_bytes() const {
    return source.packed ? source.packed->stored_row_bytes() : row_bytes();
  }
};

// A tensor of `size` outputs, of which a rank takes `own`.
struct Outputs {
  std::string name;
  std::int64_t size = 0;
  Slice own{0, size};
};

// Lists what one rank reads of a checkpoint, whose shapes it checks on the way.
class PartList {
 public:
  PartList(const DecoderConfig& config, const Shard& shard, const TensorFiles& tensors,
           const DecoderWeights& weights)
      : config_(config), tensors_(tensors) {
    stack(weights.embedding, {{config.embedding_tensor, config.vocabulary, shard.vocabulary}});
    for (std::size_t i = 0; i < config.layers.size(); ++i)
      add_layer(config.layers[i], shard.layers[i], weights.layers[i]);
    join(weights.final_norm, {{config.final_norm_tensor, config.width}});
    if (config.head_tensor != config.embedding_tensor)
      stack(weights.head, {{config.head_tensor, config.vocabulary, shard.vocabulary}});
  }

  std::vector<Part> parts;

 private:
  void add_layer(const LayerConfig& config, const LayerShard& own, const LayerWeights& layer) {
    const auto& [heads, mlp_width, rope_frequencies, rope_scale, sliding_window, names] = config;
    const Slice keys = own.kv_heads.times(heads.dim);
    const Slice queries = keys.times(heads.group());
    join(layer.attention_norm, {{names.attention_norm, config_.width}});
    if (names.grouped_query_key_value.empty()) {
      stack(layer.query_key_value, {{names.query, heads.query_width(), queries},
                                    {names.key, heads.kv_width(), keys},
                                    {names.value, heads.kv_width(), keys}});
    } else {
      ungroup(layer.query_key_value, names.grouped_query_key_value, heads, own);
    }
    if (!names.query_bias.empty()) {
      join(layer.query_key_value_bias, {{names.query_bias, heads.query_width(), queries},
                                        {names.key_bias, heads.kv_width(), keys},
                                        {names.value_bias, heads.kv_width(), keys}});
    }
    if (!names.query_norm.empty()) {
      join(layer.query_norm, {{names.query_norm, heads.dim}});
      join(layer.key_norm, {{names.key_norm, heads.dim}});
    }
    take_inputs(layer.output, names.output, heads.query_width(), queries);
    join(layer.mlp_norm, {{names.mlp_norm, config_.width}});
    stack(layer.gate_up, {{names.gate, mlp_width, own.mlp}, {names.up, mlp_width, own.mlp}});
    take_inputs(layer.down, names.down, mlp_width, own.mlp);
  }

  Source find_matrix(const std::string& name, std::int64_t outputs, std::int64_t inputs) const {
    Source source{name, inputs};
    const bool in_layer = name != config_.embedding_tensor && name != config_.head_tensor;
    if (config_.quantization &&
        ((in_layer && config_.quantization->fits_int4) || PackedMatrix::holds(tensors_, name))) {
      source.packed.emplace(tensors_, *config_.quantization, name, outputs, inputs);
    } else {
      source.tensor = &tensors_.require(name, std::vector{outputs, inputs});
    }
    return source;
  }

  void join(float* vector, std::initializer_list<Outputs> sources) {
    for (const auto& [name, size, own] : sources) {
      parts.push_back({{name, size, &tensors_.require(name, std::vector{size})}, {0, 1}, own, vector});
      if (vector != nullptr) vector += own.count;
    }
  }

  // Tensors that share an input are stacked, to be multiplied at once.
  void stack(const kernels::Weights& matrix, std::initializer_list<Outputs> sources) {
    std::int64_t first_row = 0;
    for (const auto& [name, size, own] : sources) {
      parts.push_back(
          {find_matrix(name, size, config_.width), own, {0, config_.width}, nullptr, matrix, first_row});
      first_row += own.count;
    }
  }

  void take_inputs(const kernels::Weights& matrix, const std::string& name, std::int64_t inputs, Slice own) {
    parts.push_back({find_matrix(name, config_.width, inputs), {0, config_.width}, own, nullptr, matrix});
  }

  // Sorts rows that are grouped by KV head into all the queries, then the keys, then the values.
  void ungroup(const kernels::Weights& matrix, const std::string& name, const kernels::HeadShape& heads,
               const LayerShard& own) {
    const Source source = find_matrix(name, heads.query_width() + 2 * heads.kv_width(), config_.width);
    std::int64_t stored_row = own.kv_heads.first * (heads.group() + 2) * heads.dim;
    for (std::int64_t head = 0; head < own.kv_heads.count; ++head) {
      const auto take = [&](std::int64_t section, std::int64_t rows) {
        parts.push_back(
            {source, {stored_row, rows}, {0, config_.width}, nullptr, matrix, section + head * rows});
        stored_row += rows;
      };
      take(0, heads.group() * heads.dim);
      take(own.heads.query_width(), heads.dim);
      take(own.heads.query_width() + own.heads.kv_width(), heads.dim);
    }
  }

  const DecoderConfig& config_;
  const TensorFiles& tensors_;
};

// Unpacks rows of a part into floats, with their grids if there is room for those.
void unpack_rows(PackedMatrix& packed, const Part& part, Slice rows, std::span<float> values,
                 std::span<kernels::CodeGrid> grids) {
  const std::int64_t row_grids = std::ssize(grids) / rows.count;
  std::vector<float> row(part.source.cols);
  std::vector<kernels::CodeGrid> all(row_grids > 0 ? kernels::ceil_div(part.source.cols, kGroupInputs) : 0);
  for (std::int64_t i = 0; i < rows.count; ++i) {
    packed.read_row(rows.first + i, row, all);
    std::copy_n(&row[part.cols.first], part.cols.count, &values[i * part.cols.count]);
    if (row_grids > 0) std::copy_n(&all[part.cols.first / kGroupInputs], row_grids, &grids[i * row_grids]);
  }
}

void load_vector(const Part& part, std::span<const std::byte> stored, kernels::Device& device) {
  std::vector<float> values(part.cols.count);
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

bool same_values(const TensorFiles& tensors, const TensorInfo& left, const TensorInfo& right) {
  constexpr std::int64_t kStep = 1 << 16;
  std::vector<std::byte> ours, theirs;
  const std::int64_t elements = left.bytes / size_of(left.type);
  for (std::int64_t first = 0; first < elements; first += kStep) {
    const std::int64_t count = std::min(kStep, elements - first);
    ours.resize(count * size_of(left.type));
    theirs.resize(count * size_of(right.type));
    tensors.read(left, first * size_of(left.type), ours);
    tensors.read(right, first * size_of(right.type), theirs);
    if (left.type == right.type && ours == theirs) continue;
    for (std::int64_t i = 0; i < count; ++i) {
      if (kernels::load_element(left.type, ours.data(), i) !=
          kernels::load_element(right.type, theirs.data(), i))
        return false;
    }
  }
  return true;
}

// As in transformers, either tensor of a tied pair serves as both, and two that differ are not tied.
void settle_tied_head(DecoderConfig& config, const TensorFiles& tensors) {
  const std::string& head = config.own_head_tensor;
  if (config.head_tensor != config.embedding_tensor || !tensors.contains(head)) return;
  const std::vector shape{config.vocabulary, config.width};
  if (!tensors.contains(config.embedding_tensor)) {
    config.embedding_tensor = config.head_tensor = head;
  } else if (!same_values(tensors, tensors.require(config.embedding_tensor, shape),
                          tensors.require(head, shape))) {
    config.head_tensor = head;
  }
}

// The last matrix of an MLP makes the few huge activations in a model's first layers, and undoes them in its
// last. Rounding there costs the most: in SmolLM2, a sixth to two fifths of all that int4 loses.
bool is_delicate(std::int64_t layer, std::int64_t layers) { return layer < 4 || layer >= layers - 2; }

}  // namespace

std::int64_t load_buffer_bytes(const DecoderConfig& config) {
  // Beside the rows are their grids, or their codes on the way to a GPU.
  return 2 * kRowBufferBytes + (config.quantization ? PackedMatrix::kSlabBytes : 0);
}

DecoderWeights place_weights(const DecoderConfig& config, const Shard& shard, DType type,
                             const kernels::Footprint& device, kernels::Arena& arena) {
  const auto norm = [&] { return arena.matrix(1, config.width).data; };
  const auto place = [&](kernels::Weights weights) {
    weights.data = arena.take(device.packed_bytes(weights));
    return weights;
  };
  const bool keeps_codes = type == DType::kInt4 && config.quantization && config.quantization->fits_int4;
  const auto matrix = [&](std::int64_t outputs, std::int64_t inputs) {
    return place({type, outputs, inputs, nullptr, is_quantized(type) && !keeps_codes});
  };
  const kernels::Weights table = table_shape(config, shard, type);
  DecoderWeights weights{.embedding = place(table)};
  for (const LayerShard& layer : shard.layers) {
    const LayerTensors& names = config.layers[weights.layers.size()].tensors;
    const std::int64_t projected = layer.heads.query_width() + 2 * layer.heads.kv_width();
    const auto head_norm = [&] {
      return names.query_norm.empty() ? nullptr : arena.matrix(1, layer.heads.dim).data;
    };
    const bool spared = type == DType::kInt4 && !keeps_codes &&
                        is_delicate(std::ssize(weights.layers), std::ssize(config.layers));
    weights.layers.push_back({
        .attention_norm = norm(),
        .query_key_value = matrix(projected, config.width),
        .query_key_value_bias = names.query_bias.empty() ? nullptr : arena.matrix(1, projected).data,
        .query_norm = head_norm(),
        .key_norm = head_norm(),
        .output = matrix(config.width, layer.heads.query_width()),
        .mlp_norm = norm(),
        .gate_up = matrix(2 * layer.mlp.count, config.width),
        .down = spared ? place({DType::kInt8, config.width, layer.mlp.count})
                       : matrix(config.width, layer.mlp.count),
    });
  }
  weights.final_norm = norm();
  weights.head = config.head_tensor == config.embedding_tensor ? weights.embedding : place(table);
  return weights;
}

DType settle_tensors(DecoderConfig& config, const TensorFiles& tensors) {
  settle_tied_head(config, tensors);
  const DecoderWeights nowhere{.layers = std::vector<LayerWeights>(config.layers.size())};
  std::optional<DType> common;
  const std::vector<Part> parts = PartList(config, Shard(config), tensors, nowhere).parts;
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

void load_weights(const DecoderConfig& config, const Shard& shard, const TensorFiles& tensors,
                  const DecoderWeights& weights, kernels::Device& device,
                  const std::function<void(const Loaded&)>& report) {
  const std::vector<Part> parts = PartList(config, shard, tensors, weights).parts;
  std::int64_t total = 0;
  for (const Part& part : parts) total += part.rows.count * part.stored_row_bytes();
  std::int64_t done = 0;
  std::vector<float> buffer;
  std::vector<kernels::CodeGrid> grids;
  for (const Part& part : parts) {
    if (part.rows.count == 0 || part.cols.count == 0) continue;
    Source source = part.source;  // What a packed matrix reads goes with this copy.
    if (source.packed) source.packed->stop_at(part.rows.end());
    const std::int64_t step =
        std::clamp<std::int64_t>(kRowBufferBytes / part.row_bytes(), 1, part.rows.count);
    const std::int64_t row_grids =
        part.matrix.type == DType::kInt4 && !part.matrix.rotated ? group_count(part.matrix) : 0;
    buffer.resize(std::max(kRowBufferBytes, part.row_bytes()) / sizeof(float) + 1);
    for (std::int64_t row = 0; row < part.rows.count; row += step) {
      const Slice rows{part.rows.first + row, std::min(step, part.rows.count - row)};
      const auto stored = std::as_writable_bytes(std::span(buffer)).first(rows.count * part.row_bytes());
      grids.resize(rows.count * row_grids);
      if (source.packed) {
        unpack_rows(*source.packed, part, rows, buffer, grids);
      } else {
        tensors.read_rows(*source.tensor, rows.first * source.cols + part.cols.first, source.cols,
                          part.cols.count, stored);
      }
      if (part.vector != nullptr) {
        load_vector(part, stored, device);
      } else {
        device.pack({source.type(), part.first_row + row, rows.count, stored.data(), grids.data()},
                    part.matrix);
      }
      report({source.type(), stored, done += rows.count * part.stored_row_bytes(), total});
    }
  }
  if (shard.split.whole()) return;
  const std::vector<float> zeros(config.width);
  for (const kernels::Weights& table : {weights.embedding, weights.head})
    device.pack({DType::kF32, table.outputs - 1, 1, std::as_bytes(std::span(zeros)).data()}, table);
}

}  // namespace longreach::models
