#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/arena.h"
#include "models/checkpoint/config.h"
#include "models/decoder/weights.h"

namespace longreach::models {

// What the decoder leaves to its caller: only that knows which sequence and position each row belongs to.
// Queries and keys come before any rotation. `layer` counts only those in which this rank has heads.
class Attention {
 public:
  virtual ~Attention() = default;

  virtual void store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values) = 0;
  virtual void attend(std::int64_t layer, kernels::ConstMatrix queries, kernels::Matrix out) = 0;
};

// Throws ModelError for a token that the model lacks.
void require_tokens(const DecoderConfig& config, std::span<const Token> tokens);

// One rank's part in the forward pass of every family. All ranks call embed() and forward() together, and get
// the same rows. All that it is given must outlive it.
class Decoder {
 public:
  // The activations of up to `rows` rows, and the logits of up to `scored_rows` of them.
  struct Workspace {
    Workspace(const DecoderConfig& config, const Shard& shard, std::int64_t rows, std::int64_t scored_rows,
              kernels::Arena& arena);

    kernels::WorkLimits limits;
    kernels::Matrix residual, normed, projected, attended, logits;
  };

  // How far a pass goes. The last layer's keys and values come before most of its work.
  enum class Until { kStored, kOutput };

  Decoder(const DecoderConfig& config, const Shard& shard, const DecoderWeights& weights,
          const Workspace& workspace, const Worker& worker)
      : config_(config),
        shard_(shard),
        weights_(weights),
        space_(workspace),
        worker_(worker),
        device_(worker.device) {}

  // The tokens' embeddings, in the workspace. A negative token gets a row for the caller to overwrite.
  kernels::Matrix embed(std::span<const Token> tokens);

  // Runs rows of embeddings, of any number of sequences, through the layers in place.
  void forward(kernels::Matrix rows, Attention& attention, Until until);

  // The logits of rows of the output, for this rank's tokens, in the workspace.
  kernels::ConstMatrix logits(kernels::ConstMatrix rows);

  // The dot product of each of those tokens' embeddings with `direction` (host), in the workspace.
  kernels::ConstMatrix project(std::span<const float> direction);

 private:
  // Sets queries, keys and values side by side in `projected`, and returns them.
  std::array<kernels::Matrix, 3> project_heads(std::int64_t layer, kernels::ConstMatrix rows);
  void feed_forward(std::int64_t layer, kernels::Matrix rows);
  // Norms each head of `dim` channels, in place.
  void norm_heads(kernels::Matrix rows, std::int64_t dim, const float* gain);
  kernels::ConstMatrix score(kernels::ConstMatrix rows, const kernels::Weights& table);

  const DecoderConfig& config_;
  const Shard& shard_;
  const DecoderWeights& weights_;
  const Workspace& space_;
  const Worker worker_;
  kernels::Device& device_;
};

}  // namespace longreach::models
