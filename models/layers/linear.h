#pragma once

#include <span>
#include <string>

#include "models/layers/tensor_list.h"

// The two layers that all others are made of. Like those, they hold views of an arena, and write to memory
// that the caller gives them: they return the part of such a `buffer` that holds the result.
namespace longreach::models {

inline kernels::Matrix corner(kernels::Matrix buffer, std::int64_t rows, std::int64_t cols) {
  return buffer.slice_rows(0, rows).slice_cols(0, cols);
}

// Rows, and a norm that the product which reads them has yet to apply.
struct NormedRows {
  NormedRows(kernels::ConstMatrix in, const kernels::InputNorm& pending = {}) : rows(in), norm(pending) {}
  NormedRows(kernels::Matrix in) : rows(in) {}

  kernels::ConstMatrix rows;
  kernels::InputNorm norm;
};

// out = (in * transpose(matrix) + bias) * scale. Among ranks it is cut by outputs or by inputs, which
// Megatron calls column-parallel and row-parallel.
struct Linear {
  // A tensor of `size` outputs, of which this rank has `own`.
  struct Outputs {
    const TensorNames& names;
    std::int64_t size = 0;
    Slice own;
    Padding padding;
    Order order;
  };
  // A tensor of `size` inputs, of which this rank has `own`.
  struct Inputs {
    const TensorNames& names;
    std::int64_t size = 0;
    Slice own;
    Padding padding;
    std::string scale;  // The name of a factor for each output, if it has them.
    MatrixKind kind = MatrixKind::kUsual;
    Order order;
  };

  // Several tensors are stacked, to be multiplied at once. All have a bias, or none.
  static Linear column_parallel(WeightBuilder& builder, const std::vector<Outputs>& stack,
                                std::int64_t inputs, MatrixKind kind = MatrixKind::kUsual);
  // Every rank has all of it.
  static Linear whole(WeightBuilder& builder, const TensorNames& names, std::int64_t outputs,
                      std::int64_t inputs) {
    return column_parallel(builder, {{names, outputs, {0, outputs}}}, inputs);
  }
  static Linear row_parallel(WeightBuilder& builder, const Inputs& inputs, std::int64_t outputs);

  std::int64_t outputs() const;

  // This rank's outputs of a column-parallel one.
  kernels::Matrix forward(kernels::Device& device, const NormedRows& in, kernels::Matrix buffer) const;

  // These two are for a row-parallel one. All ranks call them together, and get the whole result.

  // Before the scale, and without gaps between the rows. `in` has all the inputs, or just this rank's.
  kernels::Matrix all_reduce(const ParallelDevice& parallel, kernels::ConstMatrix in,
                             kernels::Matrix buffer) const;
  // residual += the result. Only one with a scale uses `buffer`.
  void add_to(const ParallelDevice& parallel, kernels::ConstMatrix in, kernels::Matrix residual,
              kernels::Matrix buffer) const;

  // That of `matrix` alone.
  kernels::Product product(const NormedRows& in, kernels::Matrix buffer) const;

  kernels::Weights matrix;
  std::vector<kernels::Weights>
      more;  // The later outputs of a stack whose tensors have codes of several types.
  float* bias = nullptr;
  float* scale = nullptr;
  std::int64_t first_input = 0;
};

// out = the sum of every rank's part, or out += that. Each that `has_part` computes it by multiply(write).
// All ranks call it together, and must agree on the stride of `out`.
template <class Multiply>
void sum_across(const ParallelDevice& parallel, bool has_part, kernels::Matrix out, kernels::Write write,
                const Multiply& multiply) {
  // Only one rank keeps what was there, so that the sum holds it once.
  if (parallel.rank > 0) write = kernels::Write::kOverwrite;
  if (has_part) {
    multiply(write);
  } else if (write == kernels::Write::kOverwrite) {
    parallel.device.zero(out.extent());
  }
  parallel.link.all_reduce(out.extent());
}

// What the RMS norms of a model have in common.
struct NormStyle {
  NormStyle(float added, float weight_offset = 0) : epsilon(added), offset(weight_offset) {}

  float epsilon;
  float offset;  // It is added to each stored weight.
};

// RMSNorm, or with a bias LayerNorm. Every rank has all of it.
struct Norm {
  // `scale` multiplies its result.
  Norm(WeightBuilder& builder, const TensorNames& names, std::int64_t size, NormStyle style, float scale = 1);
  // Nothing, if it has no name.
  static std::optional<Norm> if_named(WeightBuilder& builder, const TensorNames& names, std::int64_t size,
                                      NormStyle style);

  // `buffer` may be `in`.
  kernels::Matrix forward(kernels::Device& device, kernels::ConstMatrix in, kernels::Matrix buffer) const;
  // The same for one product, to which it leaves an RMSNorm.
  NormedRows before_product(kernels::Device& device, kernels::ConstMatrix in, kernels::Matrix buffer) const;

  float* weight = nullptr;
  float* bias = nullptr;
  float epsilon = 0;
};

}  // namespace longreach::models
