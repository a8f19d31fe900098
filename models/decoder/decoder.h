#pragma once

#include <cstdint>
#include <span>

#include "models/decoder/weights.h"

namespace longreach::models {

// What the decoder leaves to its caller: only that knows which sequence and position each row belongs to.
// Queries and keys come before any rotation. `layer` counts only those in which this rank has heads. One that
// attends to another's keys and values stores none.
class AttentionBackend {
 public:
  virtual ~AttentionBackend() = default;

  virtual void store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values) = 0;
  virtual void attend(std::int64_t layer, kernels::Matrix queries,
                      kernels::Matrix out) = 0;  // It may change the queries.
};

// Throws ModelError for a token that the model lacks.
void require_tokens(const DecoderConfig& config, std::span<const Token> tokens);

// One rank's part in the forward pass of every family. All ranks call embed() and forward() together, and get
// the same rows. All that it is given must outlive it.
class Decoder {
 public:
  // The activations of up to `rows` rows, and the logits of up to `scored_rows` of them.
  struct Workspace : Activations {
    Workspace(const DecoderWeights& weights, std::int64_t rows, std::int64_t scored_rows,
              kernels::Arena& arena);

    kernels::WorkLimits limits;
    kernels::Matrix logits;
  };

  // How far a pass goes. The last layer's keys and values come before most of its work.
  enum class Until { kStored, kOutput };

  Decoder(const DecoderConfig& config, const DecoderWeights& weights, const Workspace& workspace,
          const ParallelDevice& parallel)
      : config_(config),
        weights_(weights),
        space_(workspace),
        parallel_(parallel),
        device_(parallel.device) {}

  // The tokens' embeddings, in the workspace. A negative token gets a row for the caller to overwrite.
  kernels::Matrix embed(std::span<const Token> tokens);

  // Runs rows of embeddings, of any number of sequences, through the layers in place.
  void forward(kernels::Matrix rows, AttentionBackend& attention, RecurrentChunks chunks, Until until);

  // The logits of rows of the output, for this rank's tokens, in the workspace.
  kernels::ConstMatrix logits(kernels::ConstMatrix rows);

 private:
  void project_layer_inputs(kernels::ConstMatrix rows);

  const DecoderConfig& config_;
  const DecoderWeights& weights_;
  const Workspace& space_;
  const ParallelDevice parallel_;
  kernels::Device& device_;
};

}  // namespace longreach::models
