#include "models/encoder/tower_weights.h"

namespace longreach::models {

Fingerprint fingerprint_of(const VisionConfig& config) {
  Fingerprint fingerprint;
  if (config.norms_queries()) fingerprint.add("head norms");
  fingerprint.add(config.heads, config.norm_epsilon, config.activation, config.projector.cell,
                  config.projector.by_columns, config.tiling.filter);
  for (const auto& colours : {config.tiling.mean, config.tiling.deviation})
    fingerprint.add_bytes(std::as_bytes(std::span(colours)));
  return fingerprint;
}

Resampler::Resampler(WeightBuilder& builder, const ProjectorConfig& projector, std::int64_t size)
    : learned_queries(builder.values({{projector.resampler.query,
                                       {projector.resampler.queries, size},
                                       {0, projector.resampler.queries},
                                       {0, size}}})),
      query_norm(builder, projector.resampler.query_norm, size, projector.norm_epsilon),
      key_norm(builder, projector.resampler.key_norm, size, projector.norm_epsilon) {
  constexpr std::int64_t kDim = ResamplerConfig::kHeadDim;
  const ResamplerConfig& names = projector.resampler;
  const Slice own = builder.deal_heads(size / kDim, kDim).times(kDim);
  for (std::int64_t first = own.first; Linear * third : {&query, &key, &value}) {
    *third = Linear::column_parallel(builder, {{names.query_key_value, 3 * size, {first, own.count}}}, size);
    first += size;
  }
  output = Linear::row_parallel(builder, {names.output, size, own}, size);
  output_norm.emplace(builder, names.output_norm, size, projector.norm_epsilon);
  const Slice inputs = builder.deal_columns(size);
  projection = {.matrix = builder.matrix({{.name = names.projection,
                                           .shape = {size, size},
                                           .rows = {0, size},
                                           .cols = inputs,
                                           .transposed = true}}),
                .first_input = inputs.first};
}

TowerWeights::TowerWeights(const TowerShape& shape, const kernels::Footprint* device, kernels::Arena* arena) {
  const Placement placement{shape.split, shape.type, device, arena};
  WeightBuilder builder(placement, tensors);
  const VisionConfig& config = shape.config;
  const std::int64_t size = config.hidden_size;
  const Slice channels{0, size};

  // Quantised, these two matrices would spoil all that follows, and save next to nothing.
  const std::int64_t side = config.tiling.patch;
  patches.matrix = builder.matrix({{.name = config.patches.weight,
                                    .shape = {size, 3, side, side},
                                    .rows = channels,
                                    .cols = {0, shape.patch_inputs()},
                                    .row_size = shape.patch_inputs()}},
                                  MatrixKind::kExact);
  patches.bias = builder.values({vector_slice(config.patches.bias, size)});
  std::int64_t places = config.position_side * config.position_side;
  std::vector table{places, size};
  if (!config.class_token.empty()) {
    class_token = builder.values({{config.class_token, {1, 1, size}, {0, 1}, channels}});
    table = {1, ++places, size};
  }
  positions = builder.matrix({{config.positions, table, {0, places}, channels}}, MatrixKind::kExact);

  for (const LayerConfig& layer : config.layers) {
    builder.prefix = config.layer_prefix + std::to_string(layers.size()) + '.';
    layers.emplace_back(builder, layer,
                        Layer::Options{size, config.norm_epsilon, Attention::Products::kThree});
  }
  builder.prefix.clear();
  final_norm = Norm::if_named(builder, config.final_norm, size, config.norm_epsilon);

  const ProjectorConfig& projector = config.projector;
  const std::int64_t cell = shape.cell_size();
  projector_norm = Norm::if_named(builder, projector.norm, cell, projector.norm_epsilon);
  if (projector.second.weight.empty()) {
    linear =
        Linear::row_parallel(builder, {projector.first, cell, builder.deal_columns(cell)}, shape.output_size);
  } else {
    const MlpConfig both{.intermediate_size = shape.output_size,
                         .gelu = kernels::Gelu::kErf,
                         .up = projector.first,
                         .down = projector.second};
    mlp.emplace(builder, both, cell, shape.output_size);
  }
  if (projector.resampler.queries > 0) resampler.emplace(builder, projector, shape.output_size);
}

}  // namespace longreach::models
