#include "models/vision/weights.h"

#include <algorithm>

#include "kernels/half.h"
#include "kernels/weight_codes.h"

namespace longreach::models {
namespace {

using kernels::DType;
using Shape = std::vector<std::int64_t>;

// Of float32 rows on their way to the device, and as much again of stored ones.
constexpr std::int64_t kBufferElements = 512 << 10;

// Along one axis, each run of `stored` elements is followed by zeros, up to `padded`.
struct Padding {
  std::int64_t stored = 1;
  std::int64_t padded = 1;

  std::int64_t of(std::int64_t index) const { return index / stored * padded + index % stored; }
};

// Some rows of a tensor, and where they go: into a matrix, or as they are into float32 values.
struct Part {
  std::string name;
  Shape shape;
  std::int64_t rows = 1;
  std::int64_t cols = 0;
  std::int64_t first = 0;  // The element that they start at.
  Padding down, across;
  std::int64_t stride = cols;  // Between its stored rows.
  bool transposed = false;
  float* values = nullptr;
  kernels::Weights matrix;
};

// Places a tower's weights, and lists what goes there.
class Layout {
 public:
  Layout(const TowerShape& shape, const kernels::Footprint* device, kernels::Arena& arena)
      : shape_(shape),
        config_(shape.config),
        device_(device),
        arena_(arena),
        heads_(shape.split),
        columns_(shape.split) {
    const std::int64_t width = config_.width;
    const std::int64_t side = config_.tiling.patch;
    // Quantised, these two would spoil all that follows, and save next to nothing.
    const DType exact = is_quantized(shape.type) ? DType::kF32 : shape.type;
    weights.patches = {
        matrix({config_.patches.weight, {width, 3, side, side}, width, shape.patch_inputs()}, exact),
        vector(config_.patches.bias, {width})};
    weights.class_token = vector(config_.class_token, {1, 1, width});
    const bool classed = !config_.class_token.empty();
    const std::int64_t places = config_.position_side * config_.position_side + (classed ? 1 : 0);
    weights.positions = matrix(
        {config_.positions, classed ? Shape{1, places, width} : Shape{places, width}, places, width}, exact);
    for (const VisionLayerTensors& names : config_.layers) weights.layers.push_back(layer(names));
    weights.final_norm = norm(config_.final_norm, width);

    const ProjectorConfig& projector = config_.projector;
    weights.projector_norm = norm(projector.norm, shape.cell_width());
    if (projector.second.weight.empty()) {
      weights.first =
          some_inputs(projector.first, shape.decoder_width, shape.cell_width(), deal(shape.cell_width()));
    } else {
      const Slice hidden = deal(shape.decoder_width);
      weights.first = some_outputs(projector.first, shape.decoder_width, shape.cell_width(), hidden);
      weights.second = some_inputs(projector.second, shape.decoder_width, shape.decoder_width, hidden);
    }
    if (projector.resampler.queries > 0) weights.resampler = resampler(projector.resampler);
  }

  TowerWeights weights;
  std::vector<Part> parts;

 private:
  float* values(Part part) {
    if (part.name.empty()) return nullptr;
    part.values = arena_.matrix(part.rows, part.across.of(part.cols)).data;
    return parts.emplace_back(std::move(part)).values;
  }

  float* vector(const std::string& name, const Shape& shape) {
    return values({name, shape, 1, shape.back()});
  }

  kernels::Weights matrix(Part part, DType type) {
    if (part.name.empty()) return {};
    part.matrix = {type, part.down.of(part.rows), part.across.of(part.cols)};
    part.matrix.data = arena_.take(device_ != nullptr ? device_->packed_bytes(part.matrix) : 0);
    return parts.emplace_back(std::move(part)).matrix;
  }

  Norm norm(const AffineTensors& names, std::int64_t width) {
    return {vector(names.weight, {width}), vector(names.bias, {width})};
  }

  Slice deal(std::int64_t columns) { return columns_.deal(columns, kernels::kGroupInputs); }

  Linear some_outputs(const AffineTensors& names, std::int64_t outputs, std::int64_t inputs, Slice own,
                      Padding heads = {}) {
    return {
        matrix({names.weight, {outputs, inputs}, own.count, inputs, own.first * inputs, heads}, shape_.type),
        values({names.bias, {outputs}, 1, own.count, own.first, {}, heads})};
  }

  Linear some_inputs(const AffineTensors& names, std::int64_t outputs, std::int64_t inputs, Slice own,
                     Padding heads = {}) {
    return {matrix({names.weight, {outputs, inputs}, outputs, own.count, own.first, {}, heads, inputs},
                   shape_.type),
            vector(names.bias, {outputs}), own.first};
  }

  // The queries, keys or values, as `index` says, of three tensors or of one that stacks them.
  Linear third(std::span<const AffineTensors> tensors, std::int64_t index, std::int64_t width, Slice own,
               Padding heads = {}) {
    if (tensors.size() > 1) return some_outputs(tensors[index], width, width, own, heads);
    return some_outputs(tensors[0], 3 * width, width, {index * width + own.first, own.count}, heads);
  }

  VisionLayerWeights layer(const VisionLayerTensors& names) {
    const std::int64_t width = config_.width;
    const Padding heads{width / config_.heads, shape_.heads().dim};
    const Slice channels = heads_.deal(config_.heads).times(heads.stored);
    const Slice hidden = deal(config_.mlp_width);
    const auto head_norm = [&](const AffineTensors& gain) {
      return Norm{values({gain.weight, {width}, 1, channels.count, channels.first, {}, heads})};
    };
    return {norm(names.attention_norm, width),
            third(names.query_key_value, 0, width, channels, heads),
            third(names.query_key_value, 1, width, channels, heads),
            third(names.query_key_value, 2, width, channels, heads),
            head_norm(names.query_norm),
            head_norm(names.key_norm),
            some_inputs(names.output, width, width, channels, heads),
            vector(names.attention_scale, {width}),
            norm(names.mlp_norm, width),
            some_outputs(names.up, config_.mlp_width, width, hidden),
            some_inputs(names.down, width, config_.mlp_width, hidden),
            vector(names.mlp_scale, {width})};
  }

  ResamplerWeights resampler(const ResamplerConfig& names) {
    const std::int64_t width = shape_.decoder_width;
    const std::span stacked(&names.query_key_value, 1);
    const Slice channels = heads_.deal(shape_.resampler_heads().kv_heads).times(ResamplerConfig::kHeadDim);
    const Slice own = deal(width);
    return {
        values({names.query, {names.queries, width}, names.queries, width}),
        norm(names.query_norm, width),
        norm(names.key_norm, width),
        third(stacked, 0, width, channels),
        third(stacked, 1, width, channels),
        third(stacked, 2, width, channels),
        some_inputs(names.output, width, width, channels),
        norm(names.output_norm, width),
        {matrix({names.projection, {width, width}, width, own.count, own.first * width, {}, {}, width, true},
                shape_.type),
         nullptr, own.first}};
  }

  const TowerShape& shape_;
  const VisionConfig& config_;
  const kernels::Footprint* device_;
  kernels::Arena& arena_;
  Dealer heads_;
  Dealer columns_;
};

// Reads the rows from `first` on, as they are stored. Those of a transposed part come as [column][row].
void read_rows(const TensorFiles& tensors, const TensorInfo& tensor, const Part& part, std::int64_t first,
               std::span<std::byte> out) {
  if (part.transposed) {
    tensors.read_rows(tensor, part.first + first, part.stride,
                      std::ssize(out) / part.cols / size_of(tensor.type), out);
  } else {
    tensors.read_rows(tensor, part.first + first * part.stride, part.stride, part.cols, out);
  }
}

// In float32, with their padding.
std::vector<float> arrange(const Part& part, DType type, std::span<const std::byte> stored,
                           std::int64_t rows) {
  const std::int64_t width = part.across.of(part.cols);
  std::vector<float> values(part.down.of(rows) * width);
  for (std::int64_t row = 0; row < rows; ++row) {
    float* to = &values[part.down.of(row) * width];
    for (std::int64_t col = 0; col < part.cols; ++col)
      to[part.across.of(col)] = kernels::load_element(
          type, stored.data(), part.transposed ? col * rows + row : row * part.cols + col);
  }
  return values;
}

void upload(const Part& part, kernels::StoredRows rows, std::span<const std::byte> stored,
            kernels::Device& device) {
  const bool plain = part.values == nullptr && !part.transposed && part.matrix.outputs == part.rows &&
                     part.matrix.inputs == part.cols;
  if (plain) return device.pack(rows, part.matrix);
  const std::vector<float> values = arrange(part, rows.type, stored, rows.count);
  if (part.values != nullptr)
    return copy_now(device, part.values + rows.first * part.cols, values.data(),
                    values.size() * sizeof(float));
  device.pack({DType::kF32, part.down.of(rows.first), part.down.of(rows.count),
               std::as_bytes(std::span(values)).data()},
              part.matrix);
}

}  // namespace

TowerWeights place_tower(const TowerShape& shape, const kernels::Footprint& device, kernels::Arena& arena) {
  return Layout(shape, &device, arena).weights;
}

void check_tower(const TowerShape& shape, const TensorFiles& tensors) {
  kernels::Arena nowhere;
  const Layout layout(shape, nullptr, nowhere);
  for (const Part& part : layout.parts) tensors.require(part.name, part.shape);
}

void load_tower(const TowerShape& shape, const TensorFiles& tensors, std::byte* start,
                kernels::Device& device, const std::function<void(const Loaded&)>& report) {
  kernels::Arena arena(start);
  const Layout layout(shape, &device, arena);
  std::int64_t total = 0;
  for (const Part& part : layout.parts)
    total += part.rows * part.cols * size_of(tensors.require(part.name, part.shape).type);
  std::int64_t done = 0;
  std::vector<std::byte> stored;
  for (const Part& part : layout.parts) {
    if (part.cols == 0) continue;
    const TensorInfo& tensor = tensors.require(part.name, part.shape);
    const std::int64_t step =
        kernels::round_up(kernels::ceil_div(kBufferElements, part.cols), part.down.stored);
    for (std::int64_t first = 0; first < part.rows; first += step) {
      const std::int64_t count = std::min(step, part.rows - first);
      stored.resize(count * part.cols * size_of(tensor.type));
      read_rows(tensors, tensor, part, first, stored);
      upload(part, {tensor.type, first, count, stored.data()}, stored, device);
      report({tensor.type, stored, done += std::ssize(stored), total});
    }
  }
}

}  // namespace longreach::models
