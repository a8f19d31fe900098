#include "models/decoder/shard.h"

#include "kernels/weight_codes.h"

namespace longreach::models {

using kernels::kGroupInputs;

// Columns are cut between the groups of quantised weights, which so get the codes that one rank would give.
Shard::Shard(const DecoderConfig& config, Split among)
    : split(std::move(among)), vocabulary(Dealer(split).deal(config.vocabulary)) {
  Dealer heads(split);
  Dealer columns(split);
  for (const LayerConfig& layer : config.layers) {
    const std::int64_t group = layer.heads.group();
    // A checkpoint's own codes cannot be cut anywhere else.
    const bool keeps_codes = config.quantization && config.quantization->fits_int4;
    const std::int64_t unit =
        keeps_codes ? kGroupInputs / std::gcd(kGroupInputs, group * layer.heads.dim) : 1;
    const Slice own = heads.deal(layer.heads.kv_heads, unit);
    layers.push_back(
        {own, {own.count * group, own.count, layer.heads.dim}, columns.deal(layer.mlp_width, kGroupInputs)});
  }
}

}  // namespace longreach::models
