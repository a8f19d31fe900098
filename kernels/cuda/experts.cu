#include "kernels/cuda/device.h"
#include "kernels/cuda/product.cuh"

// A mixture, without the host. Pairs are sorted by expert and cut into tiles, and one launch multiplies all
// the tiles. A pair's place changes none of its bits, so atomics may deal the places out.
namespace longreach::kernels::cuda {
namespace {

// As an unsigned number in the same order, with NaN on top, so that it reaches the result.
__device__ __forceinline__ unsigned logit_order(float logit) {
  if (magnitude_bits(logit) > 0x7F800000U) return ~0U;
  return logit < 0 ? ~__float_as_uint(logit) : __float_as_uint(logit) | 0x80000000U;
}

struct RouteShared {
  unsigned orders[kMaxExperts];
  int best[kMaxActiveExperts];  // The highest first.
};

// A block for each row. Each expert counts those that beat it.
__global__ void __launch_bounds__(kThreads)
    route_rows(ConstMatrix logits, Routing routing, MatrixView<RoutedExpert> chosen) {
  auto& room = shared<RouteShared>();
  const float* logit = logits.row(grid_row());
  const int count = static_cast<int>(logits.cols);
  const int active = static_cast<int>(chosen.cols);
  for (int expert = thread(); expert < count; expert += threads())
    room.orders[expert] = logit_order(logit[expert]);
  __syncthreads();
  for (int expert = thread(); expert < count; expert += threads()) {
    const unsigned own = room.orders[expert];
    int rank = 0;
#pragma unroll 8
    for (int other = 0; other < count; ++other)
      rank += (other < expert ? room.orders[other] >= own : room.orders[other] > own) ? 1 : 0;
    if (rank < active) room.best[rank] = expert;
  }
  __syncthreads();
  if (warp() > 0) return;

  static_assert(kMaxActiveExperts <= kLanes);
  const float peak = logit[room.best[0]];
  float total = 0;
  for (int i = lane(); i < (routing.among_chosen ? active : count); i += kLanes)
    total += expf(logit[routing.among_chosen ? room.best[i] : i] - peak);
  total = over_warp(total, Sum());
  if (lane() >= active) return;
  const int expert = room.best[lane()];
  int place = 0;
  for (int other = 0; other < active; ++other) place += room.best[other] < expert ? 1 : 0;
  chosen.row(grid_row())[place] = {
      expert, expf(logit[expert] - peak) / total * (routing.scales != nullptr ? routing.scales[expert] : 1)};
}

struct SortShared {
  int counts[kMaxExperts];
  int next_place;
  int next_tile;
};

// One block.
__global__ void __launch_bounds__(kThreads) sort_pairs(MatrixView<const RoutedExpert> chosen, int experts,
                                                       int tile_rows, int most_tiles, ExpertScratch room) {
  auto& sort = shared<SortShared>();
  const int active = static_cast<int>(chosen.cols);
  const int pairs = static_cast<int>(chosen.rows) * active;
  const auto expert_of = [&](int pair) { return chosen.row(pair / active)[pair % active].expert; };
  for (int expert = thread(); expert < experts; expert += threads()) sort.counts[expert] = 0;
  if (thread() == 0) sort.next_place = sort.next_tile = 0;
  __syncthreads();
  for (int pair = thread(); pair < pairs; pair += threads()) atomicAdd(&sort.counts[expert_of(pair)], 1);
  __syncthreads();
  for (int expert = thread(); expert < experts; expert += threads()) {
    const int count = sort.counts[expert];
    if (count == 0) continue;
    const int first = atomicAdd(&sort.next_place, count);
    ExpertTile* tile = room.tiles + atomicAdd(&sort.next_tile, (count + tile_rows - 1) / tile_rows);
    for (int row = 0; row < count; row += tile_rows)
      *tile++ = {expert, first + row, count - row < tile_rows ? count - row : tile_rows};
    sort.counts[expert] = first;
  }
  __syncthreads();
  for (int pair = thread(); pair < pairs; pair += threads())
    room.places[pair] = atomicAdd(&sort.counts[expert_of(pair)], 1);
  for (int tile = sort.next_tile + thread(); tile < most_tiles; tile += threads()) room.tiles[tile] = {};
}

// The grid is [pair][quad]. Each row of `in` has `active` pairs, which keep their places without `places`.
__global__ void __launch_bounds__(kThreads)
    gather_pairs(ConstMatrix in, int active, const std::int32_t* places, bool rotates, Matrix out) {
  float4 quad = quad_at(in.row(grid_row() / active), 4 * grid_col(), static_cast<int>(in.cols), false);
  if (rotates) quad = hadamard_quads(quad);
  if (4 * grid_col() < out.cols)
    reinterpret_cast<float4*>(out.row(places != nullptr ? places[grid_row()] : grid_row()))[grid_col()] =
        quad;
}

// The way without mma. The grid is [tile of one row][output], and the inputs are padded and rotated.
__global__ void __launch_bounds__(kThreads)
    multiply_pairs(Product product, bool gated, const ExpertTile* tiles, std::int64_t stride) {
  take_tile(tiles[blockIdx.x], stride, product);
  if (grid_col() >= product.out.cols) return;
  float sums[2] = {};
  for (int quad = 0; quad < padded_inputs(product.weights) / 4; ++quad) {
    const float4 x = reinterpret_cast<const float4*>(product.in.data)[quad];
    sums[0] = add_products(sums[0], weight_quad(product.weights, grid_col(), quad), x);
    if (gated)
      sums[1] = add_products(sums[1], weight_quad(product.weights, product.out.cols + grid_col(), quad), x);
  }
  product.out.data[grid_col()] =
      gated ? gated_value(product.gate, product.bias, grid_col(), product.out.cols, sums[0], sums[1])
            : biased(product.bias, grid_col(), sums[0]);
}

__global__ void __launch_bounds__(kThreads)
    add_results(MatrixView<const RoutedExpert> chosen, ExpertScratch room, Matrix out) {
  if (grid_col() >= out.cols) return;
  float sum = out.row(grid_row())[grid_col()];
#pragma unroll 4
  for (int i = 0; i < chosen.cols; ++i)
    sum = fmaf(chosen.row(grid_row())[i].weight,
               room.outer.row(room.places[grid_row() * chosen.cols + i])[grid_col()], sum);
  out.row(grid_row())[grid_col()] = sum;
}

bool suits_tensor_cores(const ExpertMatrix& matrix) {
  return is_quantized(matrix.first.type) || matrix.first.type == DType::kF16;
}

}  // namespace

void CudaDevice::route(ConstMatrix logits, const Routing& routing, MatrixView<RoutedExpert> chosen) {
  launch<RouteShared>(compute_, {.x = logits.rows, .threads = threads_for(logits.cols)}, route_rows, logits,
                      routing, chosen);
}

void CudaDevice::mix_experts(ConstMatrix in, const Experts& experts, MatrixView<const RoutedExpert> chosen,
                             Matrix out) {
  const std::int64_t pairs = in.rows * chosen.cols;
  const std::int64_t inner = experts.down.first.inputs;
  const auto room = scratch_as<ExpertScratch>(pairs, in.cols, inner);
  const bool on_mma = has_mma() && suits_tensor_cores(experts.up) && suits_tensor_cores(experts.down);
  const std::int64_t tile_rows = on_mma ? std::min(in.rows, kMmaRows) : 1;
  const std::span<const ExpertTile> tiles(
      room.tiles, std::min(pairs, experts.count + (in.rows > tile_rows ? pairs / tile_rows : 0)));
  launch<SortShared>(compute_, {.threads = threads_for(std::max(pairs, experts.count))}, sort_pairs, chosen,
                     static_cast<int>(experts.count), static_cast<int>(tile_rows),
                     static_cast<int>(tiles.size()), room);

  const auto multiply = [&](const ExpertMatrix& matrix, ConstMatrix from, Matrix to, bool gated) {
    const Product product{.in = from.slice_cols(0, matrix.first.inputs),
                          .weights = matrix.first,
                          .out = to,
                          .bias = matrix.bias,
                          .gate = experts.gate};
    if (on_mma) return multiply_experts_on_mma(product, gated, matrix.stride, tiles, tile_rows);
    launch(compute_, over_elements(pairs, to.cols), multiply_pairs, product, gated, tiles.data(),
           matrix.stride);
  };
  const Matrix gated = room.gated.slice_cols(0, inner);
  launch(compute_, over_elements(pairs, room.outer.cols / 4), gather_pairs, in, static_cast<int>(chosen.cols),
         room.places, !on_mma && experts.up.first.rotated, room.outer);
  multiply(experts.up, room.outer, gated, true);
  if (!on_mma) {
    launch(compute_, over_elements(pairs, room.gated.cols / 4), gather_pairs, ConstMatrix(gated), 1, nullptr,
           experts.down.first.rotated, room.gated);
  }
  multiply(experts.down, room.gated, room.outer.slice_cols(0, out.cols), false);
  launch(compute_, over_elements(out.rows, out.cols), add_results, chosen, room, out);
}

}  // namespace longreach::kernels::cuda
