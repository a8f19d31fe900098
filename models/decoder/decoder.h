#pragma once

#include <cstdint>
#include <span>

#include "kernels/arena.h"
#include "kernels/collective.h"
#include "models/checkpoint/config.h"
#include "models/decoder/weights.h"

namespace longreach::models {

// What the decoder leaves to its caller: only that knows which sequence and position each row belongs to.
// Queries and keys come before any rotation.
class Attention {
 public:
  virtual ~Attention() = default;

  virtual void store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values) = 0;
  virtual void attend(std::int64_t layer, kernels::ConstMatrix queries, kernels::Matrix out) = 0;
};

// The forward pass of every family. All that it is given must outlive it.
class Decoder {
 public:
  // The activations of up to `rows` rows, and the logits of up to `scored_rows` of them.
  struct Workspace {
    Workspace(const DecoderConfig& config, std::int64_t rows, std::int64_t scored_rows,
              kernels::Arena& arena);

    kernels::WorkLimits limits;
    kernels::Matrix residual, normed, projected, attended, logits;
  };

  // How far a pass goes. The last layer's keys and values come before most of its work.
  enum class Until { kStored, kOutput };

  Decoder(const DecoderConfig& config, const DecoderWeights& weights, const Workspace& workspace,
          kernels::Device& device, kernels::Collective& ranks)
      : config_(config), weights_(weights), space_(workspace), device_(device), ranks_(ranks) {}

  // The tokens' embeddings, in the workspace. Throws ModelError for a token that the model lacks.
  kernels::Matrix embed(std::span<const Token> tokens);

  // Runs rows of embeddings, of any number of sequences, through the layers in place.
  void forward(kernels::Matrix rows, Attention& attention, Until until);

  // The logits of rows of the output, in the workspace.
  kernels::ConstMatrix logits(kernels::ConstMatrix rows);

  // The dot product of each token's embedding with `direction` (host), in the workspace.
  kernels::ConstMatrix project(std::span<const float> direction);

 private:
  // Norms each head of `dim` channels, in place.
  void norm_heads(kernels::Matrix rows, std::int64_t dim, const float* gain);
  // residual += in * weights, summed over the ranks.
  void add_product(kernels::ConstMatrix in, const kernels::Weights& weights, kernels::Matrix residual);

  const DecoderConfig& config_;
  const DecoderWeights& weights_;
  const Workspace& space_;
  kernels::Device& device_;
  kernels::Collective& ranks_;
};

}  // namespace longreach::models
