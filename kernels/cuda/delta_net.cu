#include "kernels/cuda/device.h"
#include "kernels/cuda/kernel.cuh"

// The columns of a head's matrix do not depend on each other. Four threads keep one in their registers while
// all the rows of a chunk pass, so a state lies as [column][key channel].
namespace longreach::kernels::cuda {
namespace {

constexpr int kColumnLanes = 4;
constexpr int kBlockColumns = kHeadDimStep;
constexpr int kLaneQuads = kMaxDeltaKeyDim / 4 / kColumnLanes;
constexpr int kStagedRows = 8;

// The grid is [row][eight heads], with a warp for each head of queries, of keys and of values.
__global__ void __launch_bounds__(kThreads) convolve_heads(DeltaLayer layer, DeltaRows rows) {
  const DeltaShape& shape = layer.shape;
  const int head = grid_col() / kLanes;
  const int value_head = head - 2 * static_cast<int>(shape.key_heads);
  if (value_head >= shape.value_heads) return;
  int index = 0;
  for (int step = kPageTokens / 2; step > 0; step /= 2) {
    if (index + step < rows.count && rows.chunks[index + step].first_row <= grid_row()) index += step;
  }
  const RecurrentChunk chunk = rows.chunks[index];
  const int row = static_cast<int>(grid_row() - chunk.first_row);
  const int taps = static_cast<int>(shape.taps);
  const int first = static_cast<int>(value_head < 0 ? head * shape.key_dim
                                                    : 2 * shape.key_width() + value_head * shape.value_dim);
  const int end = first + static_cast<int>(value_head < 0 ? shape.key_dim : shape.value_dim);

  float* out = rows.convolved.row(grid_row());
  float squares = 0;
  for (int c = first + lane(); c < end; c += kLanes) {
    float sum = 0;
    for (int tap = 0; tap < taps; ++tap) {
      const float input = delta_input(layer, chunk, rows.inputs, row + tap + 1 - taps, c);
      sum = fmaf(layer.convolution[tap * shape.channels() + c], input, sum);
      if (tap > 0 && row + 1 == chunk.rows)
        chunk.after[layer.state_offset + shape.matrix_floats() + (tap - 1) * shape.channels() + c] = input;
    }
    out[c] = sum /= 1 + expf(-sum);
    squares = fmaf(sum, sum, squares);
  }
  if (value_head < 0) {
    const float scale = 1 / sqrtf(over_warp(squares, Sum()) + kDeltaEpsilon);
    for (int c = first + lane(); c < end; c += kLanes) out[c] *= scale;
  } else if (lane() == 0) {
    float* gates = rows.gates.row(grid_row()) + value_head;
    gates[0] = 1 / (1 + expf(-gates[0]));
    const float time = gates[shape.value_heads] + layer.time_bias[value_head];
    const float softplus = (time > 0 ? time : 0) + log1pf(expf(-fabsf(time)));
    gates[shape.value_heads] = expf(-expf(layer.log_rate[value_head]) * softplus);
  }
}

struct StagedRows {
  float4 heads[kStagedRows][2][kMaxDeltaKeyDim / 4];  // The query, and the key.
  float values[kStagedRows][kBlockColumns];
  float gates[kStagedRows][2];
};

__device__ __forceinline__ float dot_over_column(const float4 (&state)[kLaneQuads], const float4* other,
                                                 int quads) {
  float4 sums = make_float4(0, 0, 0, 0);
#pragma unroll
  for (int i = 0; i < kLaneQuads; ++i) {
    if (i >= quads) continue;
    const float4 x = other[i * kColumnLanes];
    sums = make_float4(fmaf(state[i].x, x.x, sums.x), fmaf(state[i].y, x.y, sums.y),
                       fmaf(state[i].z, x.z, sums.z), fmaf(state[i].w, x.w, sums.w));
  }
  float sum = (sums.x + sums.y) + (sums.z + sums.w);
#pragma unroll
  for (int gap = 1; gap < kColumnLanes; gap *= 2) sum += __shfl_xor_sync(~0U, sum, gap);
  return sum;
}

// The grid is [16 columns][chunk].
__global__ void __launch_bounds__(kBlockColumns* kColumnLanes)
    follow_columns(DeltaLayer layer, DeltaRows rows) {
  auto& staged = shared<StagedRows>();
  const DeltaShape& shape = layer.shape;
  const RecurrentChunk chunk = rows.chunks[blockIdx.y];
  const int part = thread() % kColumnLanes;
  const int first_column = static_cast<int>(blockIdx.x) * kBlockColumns;
  const int column = first_column + thread() / kColumnLanes;
  const int head = first_column / static_cast<int>(shape.value_dim);
  const int head_quads = static_cast<int>(shape.key_dim) / 4;
  const int quads = head_quads / kColumnLanes;
  const int query_offset = head / static_cast<int>(shape.group()) * static_cast<int>(shape.key_dim);
  const std::int64_t offset = layer.state_offset + column * shape.key_dim + 4 * part;
  const float scale = 1 / sqrtf(static_cast<float>(shape.key_dim));

  float4 state[kLaneQuads];
#pragma unroll
  for (int i = 0; i < kLaneQuads; ++i) {
    state[i] = i < quads && chunk.before != nullptr
                   ? reinterpret_cast<const float4*>(chunk.before + offset)[i * kColumnLanes]
                   : make_float4(0, 0, 0, 0);
  }
  const std::int64_t end = chunk.first_row + chunk.rows;
  for (std::int64_t first = chunk.first_row; first < end; first += kStagedRows) {
    const int count = end - first < kStagedRows ? static_cast<int>(end - first) : kStagedRows;
    if (first > chunk.first_row) __syncthreads();
    in_batches<4>(
        thread(), count * 2 * head_quads, threads(),
        [&](int i) {
          const float* row = rows.convolved.row(first + i / head_quads / 2);
          return reinterpret_cast<const float4*>(row + i / head_quads % 2 * shape.key_width() +
                                                 query_offset)[i % head_quads];
        },
        [&](int i, float4 quad) {
          staged.heads[i / head_quads / 2][i / head_quads % 2][i % head_quads] = quad;
        });
    for (int i = thread(); i < count * kBlockColumns; i += threads()) {
      staged.values[i / kBlockColumns][i % kBlockColumns] = rows.convolved.row(
          first + i / kBlockColumns)[2 * shape.key_width() + first_column + i % kBlockColumns];
    }
    if (thread() < 2 * count)
      staged.gates[thread() / 2][thread() % 2] =
          rows.gates.row(first + thread() / 2)[thread() % 2 * shape.value_heads + head];
    __syncthreads();

    for (int row = 0; row < count; ++row) {
      const float4* key = staged.heads[row][1] + part;
      const float decay = staged.gates[row][1];
      const float change = staged.gates[row][0] * fmaf(-decay, dot_over_column(state, key, quads),
                                                       staged.values[row][thread() / kColumnLanes]);
#pragma unroll
      for (int i = 0; i < kLaneQuads; ++i) {
        if (i >= quads) continue;
        const float4 k = key[i * kColumnLanes];
        state[i] = make_float4(fmaf(k.x, change, decay * state[i].x), fmaf(k.y, change, decay * state[i].y),
                               fmaf(k.z, change, decay * state[i].z), fmaf(k.w, change, decay * state[i].w));
      }
      const float result = dot_over_column(state, staged.heads[row][0] + part, quads);
      if (part == 0) rows.out.row(first + row)[column] = result * scale;
    }
  }
#pragma unroll
  for (int i = 0; i < kLaneQuads; ++i) {
    if (i < quads) reinterpret_cast<float4*>(chunk.after + offset)[i * kColumnLanes] = state[i];
  }
}

}  // namespace

void CudaDevice::gated_delta(const DeltaLayer& layer, const DeltaRows& rows) {
  const DeltaShape& shape = layer.shape;
  launch(compute_, over_elements(rows.inputs.rows, (2 * shape.key_heads + shape.value_heads) * kLanes),
         convolve_heads, layer, rows);
  launch<StagedRows>(
      compute_,
      {.x = shape.value_width() / kBlockColumns, .y = rows.count, .threads = kBlockColumns * kColumnLanes},
      follow_columns, layer, rows);
}

}  // namespace longreach::kernels::cuda
