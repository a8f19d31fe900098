#include "models/decoder/weights.h"

#include <algorithm>
#include <cmath>

#include "kernels/half.h"

namespace longreach::models {
namespace {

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
  const std::vector shape{config.vocabulary, config.hidden_size};
  if (!tensors.contains(config.embedding_tensor)) {
    config.embedding_tensor = config.head_tensor = head;
  } else if (!same_values(tensors, tensors.require(config.embedding_tensor, shape),
                          tensors.require(head, shape))) {
    config.head_tensor = head;
  }
}

void settle_experts(DecoderConfig& config, const TensorFiles& tensors) {
  for (std::size_t index = 0; index < config.layers.size(); ++index) {
    std::optional<MoeConfig>& moe = config.layers[index].moe;
    if (!moe) continue;
    std::ranges::stable_partition(moe->forms, [&](const ExpertTensors& form) {
      const std::string name =
          TensorSlice{.name = config.layer_prefix + std::to_string(index) + '.' + form.gate.weight,
                      .row_size = 0}
              .name_of(0);
      return tensors.contains(name) || PackedMatrix::holds(tensors, name);
    });
  }
}

}  // namespace

DecoderWeights::DecoderWeights(const DecoderConfig& config, const Placement& placement)
    : tensors{config.quantization}, vocabulary(Dealer(placement.split).deal(config.vocabulary)) {
  WeightBuilder builder(placement, tensors);
  const auto table = [&](const std::string& name, std::int64_t size) {
    return builder.matrix({{name, {config.vocabulary, size}, vocabulary, {0, size}}}, MatrixKind::kTable,
                          !placement.split.whole());
  };
  embedding = table(config.embedding_tensor, config.hidden_size);
  if (const auto& [size, name, projection, norm] = config.layer_inputs; size > 0) {
    const std::int64_t width = std::ssize(config.layers) * size;
    TensorSlice weights = vector_slice(norm.weight, size, Slice{0, width});
    weights.col_order = [dim = size](std::int64_t index) { return index % dim; };
    weights.scale = std::sqrt(0.5F);  // The sum of the two parts is divided by the root of 2.
    layer_inputs = {table(name, width), Linear::whole(builder, projection, width, config.hidden_size),
                    builder.values({std::move(weights)})};
    builder.set_idle(layer_inputs->table);
  }
  layers.reserve(config.layers.size());
  while (layers.size() < config.layers.size()) {
    builder.prefix = config.layer_prefix + std::to_string(layers.size()) + '.';
    layers.emplace_back(builder, config, std::span(layers.data(), layers.size()));
  }
  builder.prefix.clear();
  final_norm.emplace(builder, TensorNames{config.final_norm_tensor}, config.hidden_size, config.norm_style(),
                     config.output_scale);
  const bool tied = config.head_tensor == config.embedding_tensor;
  head = tied ? embedding : table(config.head_tensor, config.hidden_size);
  if (!tied) builder.set_idle(embedding);
}

Shard::Shard(const DecoderConfig& config, Split among) : split(std::move(among)) {
  const DecoderWeights weights(config, {split});
  for (const DecoderLayer& layer : weights.layers) {
    const AttentionConfig& own = config.layers[layers.size()].attention;
    LayerShard& shard = layers.emplace_back();
    if (const auto& attention = layer.attention)
      shard = {attention->heads, attention->heads.kv_heads > 0 && !own.rolls && !own.kv_source};
  }
}

kernels::DType settle_tensors(DecoderConfig& config, const TensorFiles& tensors) {
  settle_tied_head(config, tensors);
  settle_experts(config, tensors);
  return check_tensors(DecoderWeights(config, {}).tensors, tensors);
}

}  // namespace longreach::models
