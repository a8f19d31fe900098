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
  };
  // A tensor of `size` inputs, of which this rank has `own`.
  struct Inputs {
    const TensorNames& names;
    std::int64_t size = 0;
    Slice own;
    Padding padding;
    std::string scale;  // The name of a factor for each output, if it has them.
    MatrixKind kind = MatrixKind::kUsual;
  };

  // Several tensors are stacked, to be multiplied at once. All have a bias, or none.
  static Linear column_parallel(WeightBuilder& builder, const std::vector<Outputs>& stack,
                                std::int64_t inputs);
  static Linear row_parallel(WeightBuilder& builder, const Inputs& inputs, std::int64_t outputs);

  // This rank's outputs of a column-parallel one.
  kernels::Matrix forward(kernels::Device& device, const NormedRows& in, kernels::Matrix buffer) const;

  // The three below are for a row-parallel one. All ranks call them together, and get the whole result.

  // Before the scale, and without gaps between the rows. `in` has all the inputs, or just this rank's.
  kernels::Matrix all_reduce(const ParallelDevice& parallel, kernels::ConstMatrix in,
                             kernels::Matrix buffer) const;
  // residual += the result. Only one with a scale uses `buffer`.
  void add_to(const ParallelDevice& parallel, kernels::ConstMatrix in, kernels::Matrix residual,
              kernels::Matrix buffer) const;
  // The same without a scale, where the inputs are silu(gate) * up. `buffer` takes the outputs of
  // `gate_and_up`.
  void add_swiglu_to(const ParallelDevice& parallel, const Linear& gate_and_up, const NormedRows& in,
                     kernels::Matrix residual, kernels::Matrix buffer) const;

  kernels::Weights matrix;
  float* bias = nullptr;
  float* scale = nullptr;
  std::int64_t first_input = 0;
};

// RMSNorm, or with a bias LayerNorm. Every rank has all of it.
struct Norm {
  // `scale` multiplies its result.
  Norm(WeightBuilder& builder, const TensorNames& names, std::int64_t size, float norm_epsilon,
       float scale = 1);
  // Nothing, if it has no name.
  static std::optional<Norm> if_named(WeightBuilder& builder, const TensorNames& names, std::int64_t size,
                                      float epsilon);

  // `buffer` may be `in`.
  kernels::Matrix forward(kernels::Device& device, kernels::ConstMatrix in, kernels::Matrix buffer) const;
  // The same for one product, to which it leaves an RMSNorm.
  NormedRows before_product(kernels::Device& device, kernels::ConstMatrix in, kernels::Matrix buffer) const;

  float* weight = nullptr;
  float* bias = nullptr;
  float epsilon = 0;
};

}  // namespace longreach::models
