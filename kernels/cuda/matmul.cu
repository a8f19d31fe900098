#include "kernels/cuda/device.h"
#include "kernels/cuda/product.cuh"

// Which way a product takes, and the way of many rows: cuBLAS, between a conversion and an epilogue.
namespace longreach::kernels::cuda {
namespace {

// A thread for each quad of `out`.
__global__ void __launch_bounds__(kThreads) pad_rows(ConstMatrix in, bool rotated, Matrix out) {
  float4 quad = quad_at(in.row(grid_row()), 4 * grid_col(), static_cast<int>(in.cols), false);
  if (rotated) quad = hadamard_quads(quad);
  if (4 * grid_col() < out.cols) reinterpret_cast<float4*>(out.row(grid_row()))[grid_col()] = quad;
}

struct HalveShared {
  WarpResults<unsigned> largest;
  WarpResults<float> squares;
};

// Makes the inputs float16, with a block for each row. If `Gated`, they are first made of the gates there and
// of as many values after those, which lack the last product's row scales and `gate_bias`.
template <bool Gated>
__global__ void __launch_bounds__(kThreads)
    halve_rows(Product product, const float* gate_bias, bool aligned, ProductScratch room) {
  const float* row = product.in.row(grid_row());
  const int cols = static_cast<int>(product.in.cols);
  const float earlier_scale = Gated ? room.row_scales[grid_row()] : 1;
  const auto input = [&](int quad) {
    const float4 x = quad_at(row, 4 * quad, cols, aligned);
    if (!Gated) return x;
    const float4 up = quad_at(row + cols, 4 * quad, cols, aligned);
    const auto gate = [&](int i, float a, float b) {
      return 4 * quad + i < cols ? gated_value(product.gate, gate_bias, 4 * quad + i, cols, a * earlier_scale,
                                               b * earlier_scale)
                                 : 0;
    };
    return make_float4(gate(0, x.x, up.x), gate(1, x.y, up.y), gate(2, x.z, up.z), gate(3, x.w, up.w));
  };
  const auto weighted = [&](int quad, float4 x) {
    return product.norm.weight != nullptr ? times(x, quad_at(product.norm.weight, 4 * quad, cols, aligned))
                                          : x;
  };
  const int quads = static_cast<int>(padded_inputs(product.weights) / 4);
  const int end = static_cast<int>(round_up(quads, kLanes));  // A rotation takes whole warps.

  unsigned largest = 0;
  float squares = 0;
  in_batches<2>(thread(), end, threads(), input, [&](int quad, float4 x) {
    squares = add_products(squares, x, x);
    largest = Max()(largest, largest_bits(weighted(quad, x)));
  });
  const HalfScale scale(over_block(largest, Max(), shared<HalveShared>().largest));
  if (!Gated) squares = over_block(squares, Sum(), shared<HalveShared>().squares);
  if (thread() == 0) room.row_scales[grid_row()] = scale.value() * norm_factor(product, squares);

  uint2* out = reinterpret_cast<uint2*>(room.in) + grid_row() * quads;
  in_batches<2>(thread(), end, threads(), input, [&](int quad, float4 x) {
    const float inverse = scale.inverse();
    x = times(weighted(quad, x), make_float4(inverse, inverse, inverse, inverse));
    if (product.weights.rotated) x = hadamard_quads(x);
    if (quad < quads) out[quad] = uint2{to_halves(x.x, x.y), to_halves(x.z, x.w)};
  });
}

// A thread for each quad.
__global__ void __launch_bounds__(kThreads) expand(Weights weights, std::int64_t first, uint2* out) {
  const std::int64_t quads = padded_inputs(weights) / 4;
  if (grid_col() >= quads) return;
  const float4 w = weight_quad(weights, first + grid_row(), grid_col());
  out[grid_row() * quads + grid_col()] = uint2{to_halves(w.x, w.y), to_halves(w.z, w.w)};
}

__global__ void __launch_bounds__(kThreads)
    finish_tile(ConstMatrix tile, const float* row_scales, std::int64_t first, Product product) {
  if (grid_col() >= tile.cols) return;
  const float scale = row_scales != nullptr ? row_scales[grid_row()] : 1;
  write_result(product, grid_row(), first + grid_col(),
               biased(product.bias, first + grid_col(), tile.row(grid_row())[grid_col()] * scale));
}

// The rows, padded and rotated as the weights are.
Matrix padded_copy(const Queue& queue, const Product& product, std::byte* room) {
  const Matrix out{reinterpret_cast<float*>(room), product.in.rows, padded_inputs(product.weights)};
  launch(queue, over_elements(out.rows, out.cols / 4), pad_rows, product.in, product.weights.rotated, out);
  return out;
}

template <bool Gated>
void halve(const Queue& queue, const Product& product, const float* gate_bias, const ProductScratch& room) {
  launch<HalveShared>(queue,
                      {.x = product.in.rows, .threads = threads_for(padded_inputs(product.weights) / 4)},
                      halve_rows<Gated>, product, gate_bias, has_aligned_inputs(product), room);
}

// cuBLAS is given float32 weights as they are, and any others in float16.
DType blas_type(const Weights& weights) { return weights.type == DType::kF32 ? DType::kF32 : DType::kF16; }

std::int64_t tile_outputs(const Weights& weights, const ProductScratch& room) {
  const std::int64_t expandable = ProductScratch::kExpandedBytes / (2 * padded_inputs(weights)) / 16 * 16;
  return weights.type != blas_type(weights) ? std::min(room.out.cols, expandable) : room.out.cols;
}

bool suits_tiles(const Product& product) {
  return product.in.rows > kFewRows && product.weights.type != DType::kF32;
}

}  // namespace

void CudaDevice::matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  if (in.rows == 0) return;
  Product product{in, weights, out, write};
  if (suits_mma(product)) return multiply_on_mma(product, false);
  if (in.rows > kFewRows) return multiply_by_tiles(product);
  if (!suits_few_rows(product))
    product.in = padded_copy(compute_, product, scratch(in.rows * padded_inputs(weights) * 4));
  multiply_few_rows(product, false);
}

void CudaDevice::project(const Product& product) {
  if (!fuses() || product.in.rows == 0) return Device::project(product);
  if (suits_mma(product)) return multiply_on_mma(product, false);
  if (suits_few_rows(product)) return multiply_few_rows(product, false);
  suits_tiles(product) ? multiply_by_tiles(product) : Device::project(product);
}

void CudaDevice::gated_mlp(const Product& up, const Weights& down, Matrix out, Write write) {
  if (!fuses() || up.in.rows == 0) return Device::gated_mlp(up, down, out, write);
  Product gated = up;
  gated.out = up.out.slice_cols(0, down.inputs);
  const Product last{.in = gated.out, .weights = down, .out = out, .write = write, .gate = up.gate};
  if (suits_mma(up)) {
    multiply_on_mma(gated, true);
  } else if (suits_few_rows(up)) {
    multiply_few_rows(gated, true);
  } else {
    return suits_tiles(up) && suits_tiles(last) ? gate_by_tiles(up, last)
                                                : Device::gated_mlp(up, down, out, write);
  }
  project(last);
}

void CudaDevice::multiply_by_tiles(const Product& product) {
  const auto room =
      scratch_as<ProductScratch>(product.in.rows, product.weights.inputs, product.weights.outputs);
  if (product.weights.type == DType::kF32) {
    padded_copy(compute_, product, room.in);
  } else {
    halve<false>(compute_, product, nullptr, room);
  }
  finish_by_tiles(product, room);
}

// The first product's sums go to the second's conversion as cuBLAS leaves them.
void CudaDevice::gate_by_tiles(const Product& up, const Product& down) {
  const auto room_for = [&](const Weights& weights) {
    return scratch_as<ProductScratch>(up.in.rows, weights.inputs, weights.outputs);
  };
  room_for(down.weights);  // So that the scratch memory does not move between the two.
  const ProductScratch first_room = room_for(up.weights);
  halve<false>(compute_, up, nullptr, first_room);
  const std::int64_t step =
      up.weights.type == DType::kF16 ? up.out.cols : tile_outputs(up.weights, first_room);
  for (std::int64_t first = 0; first < up.out.cols; first += step)
    multiply_tile(up.weights, first, first_room,
                  up.out.slice_cols(first, std::min(step, up.out.cols - first)));
  const ProductScratch second_room = room_for(down.weights);
  halve<true>(compute_, down, up.bias, second_room);
  finish_by_tiles(down, second_room);
}

void CudaDevice::finish_by_tiles(const Product& product, const ProductScratch& room) {
  const Weights& weights = product.weights;
  const float* row_scales = weights.type == DType::kF32 ? nullptr : room.row_scales;
  const std::int64_t step = tile_outputs(weights, room);
  for (std::int64_t first = 0; first < weights.outputs; first += step) {
    const Matrix tile = room.out.slice_cols(0, std::min(step, weights.outputs - first));
    multiply_tile(weights, first, room, tile);
    launch(compute_, over_elements(tile.rows, tile.cols), finish_tile, tile, row_scales, first, product);
  }
}

void CudaDevice::multiply_tile(const Weights& weights, std::int64_t first, const ProductScratch& room,
                               Matrix tile) {
  const std::int64_t inputs = padded_inputs(weights);
  const bool expands = weights.type != blas_type(weights);
  if (expands) {
    launch(compute_, over_elements(tile.cols, inputs / 4), expand, weights, first,
           reinterpret_cast<uint2*>(room.expanded));
  }
  project_as_pages(blas_type(weights), room.in, expands ? room.expanded : row_of(weights, first), inputs,
                   tile);
}

}  // namespace longreach::kernels::cuda
