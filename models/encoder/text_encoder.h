#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "models/layers/layer.h"
#include "models/layers/loader.h"
#include "models/text/encoder_tokenizer.h"

namespace longreach::models {

// An embedder or a reranker in BERT's layout: learned positions, and layers with a norm after each residual
// sum.
struct TextEncoderConfig {
  enum class Pooling : std::uint8_t { kFirstToken, kMean };

  std::int64_t hidden_size = 0;
  std::int64_t vocabulary = 0;
  std::int64_t positions = 0;
  std::int64_t first_position = 0;  // The row of the table of positions that a text starts at.
  std::int64_t token_types = 0;
  std::int64_t length = 0;  // The most tokens of an input.
  float norm_epsilon = 0;
  Pooling pooling = Pooling::kFirstToken;

  std::string word_table, position_table, type_table;
  TensorNames embedding_norm;
  std::string layer_prefix;
  std::int64_t layers = 0;
  LayerConfig layer;
  // A reranker's logit is classifier(tanh(pooler(first token))). An embedder has neither.
  TensorNames pooler, classifier;

  bool reranks() const { return !classifier.weight.empty(); }
  std::int64_t outputs() const { return reranks() ? 1 : hidden_size; }
};

// The weights and the forward pass of a text encoder on one device. Short texts share each matrix product,
// and attend only to themselves. The table of words is most of a multilingual checkpoint, so it stays in the
// file. One thread at a time may use it, and all that it is given must outlive it.
class TextEncoder {
 public:
  // All that one allocates, and the limits that it passes to Device::reserve.
  struct Bytes {
    std::int64_t device = 0;  // One allocation.
    std::int64_t host = 0;
    kernels::WorkLimits limits;
  };

  // Throws ModelError unless the checkpoint has every tensor, in its shape.
  static void check(const TextEncoderConfig& config, const TensorFiles& files);
  static Bytes bytes(const TextEncoderConfig& config, const kernels::Footprint& device, kernels::DType type);

  // Loads the matrices as `type`. Throws ModelError or DeviceError.
  TextEncoder(const TextEncoderConfig& config, const TensorFiles& files, kernels::Device& device,
              kernels::DType type);

  // outputs() floats for each input: a unit vector, or a reranker's logit. On the CPU, they depend on neither
  // the other inputs nor the threads. Throws std::invalid_argument for an input that the model's tokenizer
  // cannot have made, and ModelError if the file cannot be read or a result is not finite.
  std::vector<float> encode(std::span<const EncoderInput> inputs);

 private:
  // What lies on the device. Without an arena, the weights are only listed.
  struct Network {
    Network(const TextEncoderConfig& config, const Placement& placement);

    TensorList tensors;
    std::optional<Norm> embedding_norm;  // Always set.
    std::vector<Layer> layers;
    Linear pooler;
  };
  struct Workspace {
    Workspace(const TextEncoderConfig& config, kernels::Arena& arena);

    kernels::WorkLimits limits;
    kernels::Matrix residual, projected, attended, peak, total;  // Of a pass.
    kernels::Matrix intermediate;                                // Of a page.
    std::int64_t page_bytes = 0;
    std::byte* blocks = nullptr;  // The keys and values of one text.
    kernels::Matrix angles;
  };
  using Pass = std::span<const EncoderInput>;

  void check_input(const EncoderInput& input) const;
  kernels::Matrix embed(Pass texts);
  kernels::Matrix run_layer(const Layer& layer, Pass texts, kernels::Matrix rows, bool first_tokens_only);
  kernels::Matrix attend(Pass texts, bool first_tokens_only);
  void attend_within(kernels::ConstMatrix projected, const kernels::PartialAttention& state);
  kernels::Matrix gather_first_tokens(Pass texts, kernels::ConstMatrix rows);
  void pool(Pass texts, kernels::Matrix rows, std::vector<float>& results);

  const TextEncoderConfig& config_;
  const TensorFiles& files_;
  const TensorInfo& words_;
  const kernels::HeadShape heads_;
  kernels::Device& device_;
  kernels::Collective alone_;
  kernels::Arena arena_;
  const Network network_;
  const Workspace space_;
  // On the host.
  std::vector<float> positions_, types_, classifier_;
  float classifier_bias_ = 0;
  std::vector<float> staged_;  // The rows of a pass, on their way to the device or back.
};

}  // namespace longreach::models
