#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "kernels/arena.h"
#include "models/checkpoint/safetensors.h"
#include "models/decoder/shard.h"

namespace longreach::models {

struct LayerWeights {
  float* attention_norm = nullptr;
  kernels::Weights query_key_value;
  float* query_key_value_bias = nullptr;  // Null if there is none.
  float* query_norm = nullptr;            // Both null if heads are not normed.
  float* key_norm = nullptr;
  kernels::Weights output;
  float* mlp_norm = nullptr;
  kernels::Weights gate_up;
  kernels::Weights down;
};

// Where one rank's weights of a decoder lie on its device. The arena that they were placed in owns the
// memory.
struct DecoderWeights {
  kernels::Weights embedding;
  std::vector<LayerWeights> layers;
  float* final_norm = nullptr;
  kernels::Weights head;
};

// Host memory that load_weights uses while it runs.
std::int64_t load_buffer_bytes(const DecoderConfig& config);

// The embeddings, or the output layer. Beside layers in int4 they are in int8, since they lose the most.
inline kernels::Weights table_shape(const DecoderConfig& config, const Shard& shard, kernels::DType type) {
  return {type == kernels::DType::kInt4 ? kernels::DType::kInt8 : type, shard.table_rows(), config.width};
}

// Takes room for the weights, with the layers' matrices in `type`. Beside int4 that is made at load, a few
// are in int8.
DecoderWeights place_weights(const DecoderConfig& config, const Shard& shard, kernels::DType type,
                             const kernels::Footprint& device, kernels::Arena& arena);

// The one type that holds all of the checkpoint's matrices exactly. Throws ModelError if a tensor is missing
// or has the wrong shape, or if the checkpoint has a bias that the config does not mention and is not all
// zero. For quantised matrices it is the type of their scales. Where the config ties the head to the
// embeddings and the tensors say otherwise, it corrects the config, so a plan must be made after it.
kernels::DType settle_tensors(DecoderConfig& config, const TensorFiles& tensors);

// A stretch of the checkpoint that has just been loaded, and the bytes done and in all.
struct Loaded {
  kernels::DType type = kernels::DType::kF32;
  std::span<const std::byte> bytes;
  std::int64_t done = 0;
  std::int64_t total = 0;
};

// Reads a shard of the checkpoint into placed weights. It reports every byte of that, in a fixed order.
void load_weights(const DecoderConfig& config, const Shard& shard, const TensorFiles& tensors,
                  const DecoderWeights& weights, kernels::Device& device,
                  const std::function<void(const Loaded&)>& report);

}  // namespace longreach::models
