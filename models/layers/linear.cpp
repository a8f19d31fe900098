#include "models/layers/linear.h"

namespace longreach::models {
namespace {

using kernels::ConstMatrix;
using kernels::Matrix;
using kernels::Write;

float* vector_if_named(WeightBuilder& builder, const std::string& name, std::int64_t size) {
  return name.empty() ? nullptr : builder.values({vector_slice(name, size)});
}

void multiply_across(const ParallelDevice& parallel, ConstMatrix in, const Linear& linear, Matrix out,
                     Write write) {
  sum_across(parallel, linear.matrix.inputs > 0, out, write,
             [&](Write own) { parallel.device.matmul(in, linear.matrix, out, own); });
  if (linear.bias != nullptr) parallel.device.add_bias(linear.bias, out);
}

}  // namespace

Linear Linear::column_parallel(WeightBuilder& builder, const std::vector<Outputs>& stack, std::int64_t inputs,
                               MatrixKind kind) {
  std::vector<TensorSlice> weights;
  std::vector<TensorSlice> biases;
  for (const auto& [names, size, own, padding, order] : stack) {
    weights.emplace_back(TensorSlice{names.weight, {size, inputs}, own, {0, inputs}, padding}).row_order =
        order;
    if (!names.bias.empty())
      biases.emplace_back(vector_slice(names.bias, size, own, padding)).col_order = order;
  }
  const std::vector<kernels::Weights> matrices = builder.matrices(std::move(weights), kind);
  return {.matrix = matrices.front(),
          .more = {matrices.begin() + 1, matrices.end()},
          .bias = biases.empty() ? nullptr : builder.values(std::move(biases))};
}

Linear Linear::row_parallel(WeightBuilder& builder, const Inputs& inputs, std::int64_t outputs) {
  const auto& [names, size, own, padding, scale_name, kind, order] = inputs;
  TensorSlice weights{names.weight, {outputs, size}, {0, outputs}, own, {}, padding};
  weights.col_order = order;
  return {.matrix = builder.matrix({std::move(weights)}, kind),
          .bias = vector_if_named(builder, names.bias, outputs),
          .scale = vector_if_named(builder, scale_name, outputs),
          .first_input = own.first};
}

std::int64_t Linear::outputs() const {
  std::int64_t count = matrix.outputs;
  for (const kernels::Weights& part : more) count += part.outputs;
  return count;
}

kernels::Product Linear::product(const NormedRows& in, Matrix buffer) const {
  return {in.rows, matrix, corner(buffer, in.rows.rows, matrix.outputs), Write::kOverwrite, bias, in.norm};
}

Matrix Linear::forward(kernels::Device& device, const NormedRows& in, Matrix buffer) const {
  kernels::Product part = product(in, buffer);
  if (matrix.outputs > 0) device.project(part);
  for (const kernels::Weights& next : more) {
    if (part.bias != nullptr) part.bias += part.out.cols;
    part.out = part.out.slice_cols(part.out.cols, next.outputs);
    part.weights = next;
    if (next.outputs > 0) device.project(part);
  }
  return corner(buffer, in.rows.rows, outputs());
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

Norm::Norm(WeightBuilder& builder, const TensorNames& names, std::int64_t size, NormStyle style, float scale)
    : epsilon(style.epsilon) {
  const auto declare = [&](const std::string& name) {
    TensorSlice slice = vector_slice(name, size);
    slice.offset = style.offset;
    slice.scale = scale;
    return builder.values({std::move(slice)});
  };
  weight = declare(names.weight);
  if (!names.bias.empty()) bias = declare(names.bias);
}

std::optional<Norm> Norm::if_named(WeightBuilder& builder, const TensorNames& names, std::int64_t size,
                                   NormStyle style) {
  if (names.weight.empty()) return std::nullopt;
  return Norm(builder, names, size, style);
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
