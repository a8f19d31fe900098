#include "models/decoder/weights.h"

#include <algorithm>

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

// The last matrix of an MLP makes the few huge activations in a model's first layers, and undoes them in its
// last. Rounding there costs the most: in SmolLM2, a sixth to two fifths of all that int4 loses.
bool is_sensitive(std::int64_t layer, std::int64_t layers) { return layer < 4 || layer >= layers - 2; }

}  // namespace

DecoderWeights::DecoderWeights(const DecoderConfig& config, const Placement& placement)
    : tensors{config.quantization}, vocabulary(Dealer(placement.split).deal(config.vocabulary)) {
  WeightBuilder builder(placement, tensors);
  const auto table = [&](const std::string& name) {
    return builder.matrix(
        {{name, {config.vocabulary, config.hidden_size}, vocabulary, {0, config.hidden_size}}},
        MatrixKind::kTable, !placement.split.whole());
  };
  embedding = table(config.embedding_tensor);
  for (const LayerConfig& layer : config.layers) {
    const bool sensitive = is_sensitive(std::ssize(layers), std::ssize(config.layers));
    builder.prefix = config.layer_prefix + std::to_string(layers.size()) + '.';
    layers.emplace_back(builder, layer,
                        Layer::Options{config.hidden_size, config.norm_epsilon, Attention::Products::kOne,
                                       sensitive ? MatrixKind::kSensitive : MatrixKind::kUsual});
  }
  builder.prefix.clear();
  final_norm.emplace(builder, TensorNames{config.final_norm_tensor}, config.hidden_size, config.norm_epsilon,
                     config.output_scale);
  head = config.head_tensor == config.embedding_tensor ? embedding : table(config.head_tensor);
}

Shard::Shard(const DecoderConfig& config, Split among) : split(std::move(among)) {
  const DecoderWeights weights(config, {split});
  for (const Layer& layer : weights.layers)
    layers.push_back({layer.attention.heads, layer.attention.first_kv_head});
}

kernels::Weights table_shape(const DecoderConfig& config, const Shard& shard, kernels::DType type) {
  return DecoderWeights(config, {shard.split, type}).embedding;
}

kernels::DType settle_tensors(DecoderConfig& config, const TensorFiles& tensors) {
  settle_tied_head(config, tensors);
  return check_tensors(DecoderWeights(config, {}).tensors, tensors);
}

}  // namespace longreach::models
