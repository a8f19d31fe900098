#include "models/layers/linear.h"

namespace longreach::models {
namespace {

using kernels::ConstMatrix;
using kernels::Matrix;
using kernels::Write;

float* vector_if_named(WeightBuilder& builder, const std::string& name, std::int64_t size) {
  return name.empty() ? nullptr : builder.values({vector_slice(name, size)});
}

// Each rank has some of the inputs, or none. They must agree on the stride of `out`.
template <class Multiply>
void sum_across(const ParallelDevice& parallel, const Linear& linear, Matrix out, Write write,
                const Multiply& multiply) {
  // Only one rank keeps what was there, so that the sum holds it once.
  if (parallel.rank > 0) write = Write::kOverwrite;
  if (linear.matrix.inputs > 0) {
    multiply(write);
  } else if (write == Write::kOverwrite) {
    parallel.device.zero(out.extent());
  }
  parallel.link.all_reduce(out.extent());
  if (linear.bias != nullptr) parallel.device.add_bias(linear.bias, out);
}

void multiply_across(const ParallelDevice& parallel, ConstMatrix in, const Linear& linear, Matrix out,
                     Write write) {
  sum_across(parallel, linear, out, write,
             [&](Write own) { parallel.device.matmul(in, linear.matrix, out, own); });
}

kernels::Product product_of(const Linear& linear, const NormedRows& in, Matrix buffer) {
  return {in.rows,           linear.matrix, corner(buffer, in.rows.rows, linear.matrix.outputs),
          Write::kOverwrite, linear.bias,   in.norm};
}

}  // namespace

Linear Linear::column_parallel(WeightBuilder& builder, const std::vector<Outputs>& stack,
                               std::int64_t inputs) {
  std::vector<TensorSlice> weights;
  std::vector<TensorSlice> biases;
  for (const auto& [names, size, own, padding] : stack) {
    weights.push_back({names.weight, {size, inputs}, own, {0, inputs}, padding});
    if (!names.bias.empty()) biases.push_back(vector_slice(names.bias, size, own, padding));
  }
  return {.matrix = builder.matrix(std::move(weights)),
          .bias = biases.empty() ? nullptr : builder.values(std::move(biases))};
}

Linear Linear::row_parallel(WeightBuilder& builder, const Inputs& inputs, std::int64_t outputs) {
  const auto& [names, size, own, padding, scale_name, kind] = inputs;
  return {.matrix = builder.matrix({{names.weight, {outputs, size}, {0, outputs}, own, {}, padding}}, kind),
          .bias = vector_if_named(builder, names.bias, outputs),
          .scale = vector_if_named(builder, scale_name, outputs),
          .first_input = own.first};
}

Matrix Linear::forward(kernels::Device& device, const NormedRows& in, Matrix buffer) const {
  const kernels::Product product = product_of(*this, in, buffer);
  if (matrix.outputs > 0) device.project(product);
  return product.out;
}

Matrix Linear::all_reduce(const ParallelDevice& parallel, ConstMatrix in, Matrix buffer) const {
  if (in.cols > matrix.inputs) in = in.slice_cols(first_input, matrix.inputs);
  const Matrix out{buffer.data, in.rows, matrix.outputs};
  multiply_across(parallel, in, *this, out, Write::kOverwrite);
  return out;
}

void Linear::add_to(const ParallelDevice& parallel, ConstMatrix in, Matrix residual, Matrix buffer) const {
  if (scale == nullptr) return multiply_across(parallel, in, *this, residual, Write::kAdd);
  parallel.device.add_scaled(all_reduce(parallel, in, buffer), scale, residual);
}

void Linear::add_swiglu_to(const ParallelDevice& parallel, const Linear& gate_and_up, const NormedRows& in,
                           Matrix residual, Matrix buffer) const {
  sum_across(parallel, *this, residual, Write::kAdd, [&](Write own) {
    parallel.device.swiglu(product_of(gate_and_up, in, buffer), matrix, residual, own);
  });
}

Norm::Norm(WeightBuilder& builder, const TensorNames& names, std::int64_t size, float norm_epsilon,
           float scale)
    : epsilon(norm_epsilon) {
  const auto declare = [&](const std::string& name) {
    TensorSlice slice = vector_slice(name, size);
    slice.scale = scale;
    return builder.values({std::move(slice)});
  };
  weight = declare(names.weight);
  if (!names.bias.empty()) bias = declare(names.bias);
}

std::optional<Norm> Norm::if_named(WeightBuilder& builder, const TensorNames& names, std::int64_t size,
                                   float epsilon) {
  if (names.weight.empty()) return std::nullopt;
  return Norm(builder, names, size, epsilon);
}

Matrix Norm::forward(kernels::Device& device, ConstMatrix in, Matrix buffer) const {
  const Matrix out = corner(buffer, in.rows, in.cols);
  if (bias != nullptr) {
    device.layer_norm(in, weight, bias, epsilon, out);
  } else {
    device.rms_norm(in, weight, epsilon, out);
  }
  return out;
}

NormedRows Norm::before_product(kernels::Device& device, ConstMatrix in, Matrix buffer) const {
  if (bias != nullptr) return forward(device, in, buffer);
  return {in, {weight, epsilon, corner(buffer, in.rows, in.cols)}};
}

}  // namespace longreach::models
