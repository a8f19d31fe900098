#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kernels/arena.h"
#include "models/checkpoint/quantization.h"
#include "models/layers/parallel.h"

// A layer declares each of its tensors once, to a WeightBuilder. That places it on the device and adds it to
// the model's TensorList, which loader.h checks against a checkpoint and loads.
namespace longreach::models {

// The checkpoint's names for the tensors of a matrix or a norm. One that is empty is not there.
struct TensorNames {
  std::string weight, bias;
};

// As PyTorch names those of a module.
inline TensorNames affine(const std::string& module, bool biased = true) {
  return {module + ".weight", biased ? module + ".bias" : ""};
}

// Along one axis, each run of `stored` elements is followed by zeros, up to `padded`.
struct Padding {
  std::int64_t stored = 1;
  std::int64_t padded = 1;

  bool pads() const { return padded > stored; }
  std::int64_t of(std::int64_t index) const { return index / stored * padded + index % stored; }
};

// Where the checkpoint has each row, or each column. If it is not set, each is in its own place.
using Order = std::function<std::int64_t(std::int64_t)>;

// It stands for an expert's number in the name of a tensor that each has.
inline constexpr std::string_view kExpertMark = "{}";

// What a rank takes of one tensor of the checkpoint, seen as rows of `row_size`. A vector is one row.
struct TensorSlice {
  std::string name;
  std::vector<std::int64_t> shape;
  Slice rows, cols;
  Padding row_padding, col_padding;
  std::int64_t row_size = shape.back();
  bool transposed = false;  // Whether the checkpoint has the columns as its rows.
  Order row_order, col_order;
  // These three are only for float32 values, since a matrix in 16 bits or fewer would round the result. A
  // value is (stored + offset) * scale, or the logarithm of minus the stored.
  float offset = 0;
  float scale = 1;
  bool as_logarithm = false;
  // If set, each of so many experts has one, under a name with kExpertMark, or else along the first axis.
  std::int64_t experts = 0;

  std::string name_of(std::int64_t expert) const;
};

// A vector of `size`, or the part `own` of it.
TensorSlice vector_slice(std::string name, std::int64_t size, std::optional<Slice> own = {},
                         Padding padding = {});

// It decides the type of a matrix in a model that is quantised.
enum class MatrixKind {
  kUsual,
  kSensitive,  // In int8 beside int4, unless the checkpoint has its own codes for it.
  kTable,      // Embeddings or an output layer, which lose the most: in int8 beside int4.
  kExact,      // Never quantised.
};

// All that one rank reads of a checkpoint for one model, in the order in which it is read.
struct TensorList {
  struct Entry {
    TensorSlice slice;
    // It goes to the rows of `matrix` from `first_row` on, or else to `values`.
    std::optional<kernels::Weights> matrix;
    std::int64_t first_row = 0;
    float* values = nullptr;
    std::int64_t expert_bytes = 0;  // From one expert's place to the next's.
    bool has_own_codes = false;     // Whether the checkpoint must hold it as AWQ or GPTQ does.
  };
  // How tensors are cut into the chunks that are loaded at a time. The hash of the weights depends on the
  // cuts, so a model that changed its rule would lose its stored pages.
  enum class Chunks { kByBytes, kByElements };

  std::optional<Quantization> quantization;
  Chunks chunks = Chunks::kByBytes;
  std::vector<Entry> entries;
  std::vector<kernels::Weights> with_zero_row;  // Matrices whose last row is zeros, and no tensor's.
  std::int64_t idle_bytes =
      0;  // Of the device, which one token does not read: other tokens' rows, and other experts.
};

// Where one rank's weights go. Without a device and an arena they are only listed, and their pointers are
// null.
struct Placement {
  Split split;
  kernels::DType type = kernels::DType::kF32;  // Of the matrices.
  const kernels::Footprint* device = nullptr;
  kernels::Arena* arena = nullptr;  // It owns the memory.
};

// Takes the declarations of one model's layers, in order. It lives only while they are constructed.
class WeightBuilder {
 public:
  WeightBuilder(const Placement& placement, TensorList& list)
      : placement_(placement), list_(list), heads_(placement.split), columns_(placement.split) {}

  // This rank's share of a layer's KV heads, each of which brings `channels` to the output projection.
  Slice deal_heads(std::int64_t heads, std::int64_t channels);
  // This rank's share of the inputs of a matrix.
  Slice deal_columns(std::int64_t columns);

  // A matrix that stacks the slices, with one more row of zeros if `zero_row`.
  kernels::Weights matrix(std::vector<TensorSlice> slices, MatrixKind kind = MatrixKind::kUsual,
                          bool zero_row = false);
  // The same in as few matrices as keep each slice's own codes.
  std::vector<kernels::Weights> matrices(std::vector<TensorSlice> slices,
                                         MatrixKind kind = MatrixKind::kUsual);
  // A matrix for each expert, of which a token reads `active`.
  kernels::ExpertMatrix expert_matrix(std::vector<TensorSlice> slices, MatrixKind kind, std::int64_t active);
  // Says that a token reads only a row of it.
  void set_idle(const kernels::Weights& table) { list_.idle_bytes += packed_bytes(table); }
  // Float32 values that join the slices end to end, expert after expert.
  float* values(std::vector<TensorSlice> slices);

  std::string prefix;  // It goes before the name of each slice.

 private:
  bool checkpoint_fits_int4() const { return list_.quantization && list_.quantization->fits_int4; }
  bool needs_packed_codes(MatrixKind kind) const;
  kernels::DType type_for(MatrixKind kind) const;
  kernels::DType type_of(const TensorSlice& slice, MatrixKind kind) const;
  kernels::ExpertMatrix place(std::vector<TensorSlice> slices, MatrixKind kind, bool zero_row);
  std::int64_t packed_bytes(const kernels::Weights& weights) const;
  std::byte* take(std::int64_t bytes) const;

  const Placement& placement_;
  TensorList& list_;
  Dealer heads_;
  Dealer columns_;
};

// The settings that shape a model's results beside its weights, as bytes to hash. Stores keep such hashes, so
// a setting is added only where it is in use, and other models keep their pages.
class Fingerprint {
 public:
  template <class... Numbers>
  requires((std::is_arithmetic_v<Numbers> ||
            std::is_enum_v<Numbers>)&&...) Fingerprint& add(Numbers... numbers) {
    (add_bytes(std::as_bytes(std::span(&numbers, 1))), ...);
    return *this;
  }
  Fingerprint& add(std::string_view label) {
    return add(std::uint64_t{label.size()}).add_bytes(std::as_bytes(std::span(label)));
  }
  Fingerprint& add_bytes(std::span<const std::byte> more);

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace longreach::models
