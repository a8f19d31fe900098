#include "engine/plan/device_memory.h"

#include <algorithm>

namespace longreach {

using kernels::DType;

models::TowerShape tower_shape(const models::DecoderConfig& config, DType weight_type, models::Split split) {
  return {*config.vision, config.hidden_size, weight_type == DType::kInt4 ? DType::kInt8 : weight_type,
          std::move(split)};
}

TowerMemory::TowerMemory(models::TowerShape share, const kernels::Footprint& device,
                         kernels::Arena& weights_arena, kernels::Arena& arena)
    : shape(std::move(share)), weights(shape, &device, &weights_arena), workspace(shape, arena) {}

DeviceMemory::DeviceMemory(const models::DecoderConfig& config, const Plan& plan, const RankPlan& rank,
                           const kernels::Footprint& device, std::byte* weights_start, kernels::Arena source)
    : weights_arena(weights_start),
      arena(std::move(source)),
      weights(config, {rank.shard.split, plan.weight_type, &device, &weights_arena}),
      weights_bytes(weights_arena.used()),
      tower(config.vision
                ? std::make_optional<TowerMemory>(tower_shape(config, plan.weight_type, rank.shard.split),
                                                  device, weights_arena, arena)
                : std::nullopt),
      activations(weights, plan.chunk_pages * kernels::kPageTokens, plan.logit_rows(), arena),
      attention(config, weights, plan.settings, plan.kv_type, {plan.pages, plan.batch, plan.chunk_pages},
                arena),
      open_pages(rank.layout, rank.tail_layout, plan.kv_type, plan.chunk_pages, arena),
      not_finite(arena.matrix<std::int32_t>(1, 1).data),
      likeliest(arena.matrix<kernels::BestOfGroup>(plan.logit_rows(), kernels::kLogitGroups)) {}

kernels::WorkLimits DeviceMemory::limits() const {
  const kernels::WorkLimits& a = activations.limits;
  const kernels::WorkLimits& b = tower ? tower->workspace.limits : a;
  // A device divides by the count of heads.
  return {
      tower ? std::max(kernels::kPageTokens, b.rows) : kernels::kPageTokens,
      std::max(a.inputs, b.inputs),
      std::max(a.outputs, b.outputs),
      {std::max<std::int64_t>({a.heads.query_heads, b.heads.query_heads, 1}),
       std::max<std::int64_t>({a.heads.kv_heads, b.heads.kv_heads, 1}), std::max(a.heads.dim, b.heads.dim)},
      a.rows,
      a.active_experts,
      a.expert_width};
}

}  // namespace longreach
