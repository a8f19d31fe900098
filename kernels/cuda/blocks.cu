#include "kernels/cuda/device.h"
#include "kernels/cuda/head.cuh"

// Making blocks: storing keys and values, and quantising them.
namespace longreach::kernels::cuda {
namespace {

// A block for each row and KV head, and a thread for each pair.
__global__ void __launch_bounds__(kThreads)
    store_rows(ConstMatrix keys, ConstMatrix values, int dim, ConstMatrix angles, std::int64_t offset,
               std::byte* blocks) {
  if (thread() >= dim / 2) return;
  const std::int64_t head = blockIdx.y;
  store_pair(keys.row(grid_row()) + head * dim, values.row(grid_row()) + head * dim, dim, angles, head,
             offset + grid_row(), thread(), blocks);
}

struct QuantizeShared {
  WarpResults<float> largest;
  float slopes[kMaxHeadDim];
  float offsets[kMaxHeadDim];
};

// The grid is [block][keys, then values]. It rounds just as the reference does.
__global__ void __launch_bounds__(kThreads)
    quantize_matrix(const std::byte* blocks, int dim, DType type, std::byte* out) {
  const bool keys = blockIdx.y == 0;
  const CodeLayout layout = keys ? key_codes(type, dim) : value_codes(type, dim);
  const int cols = static_cast<int>(layout.cols);
  const auto* from = reinterpret_cast<const __half*>(blocks + grid_row() * block_bytes(dim) +
                                                     (keys ? 0 : values_offset(dim)));
  std::byte* to = out + grid_row() * block_bytes(dim, type) + (keys ? 0 : values_offset(dim, type));
  auto& rows = shared<QuantizeShared>();

  // A thread for each row, whose range waits where its slope and offset will be.
  float largest = 0x1p-24F;
  for (int row = thread(); row < layout.rows; row += kThreads) {
    float low = FLT_MAX;
    float high = -FLT_MAX;
    for (int col = 0; col < cols; ++col) {
      low = fminf(low, __half2float(from[row * cols + col]));
      high = fmaxf(high, __half2float(from[row * cols + col]));
    }
    rows.offsets[row] = low;
    rows.slopes[row] = high;
    largest = fmaxf(largest, fmaxf(-low, high));
  }
  const float unit = over_block(largest, Max(), rows.largest) / CodeLayout::kLargest;
  if (layout.unit_offset() + 4 * thread() < layout.bytes())
    reinterpret_cast<float*>(to + layout.unit_offset())[thread()] = thread() == 0 ? unit : 0;
  for (int row = thread(); row < layout.rows; row += kThreads) {
    const float base = floorf(rows.offsets[row] / unit);
    const float step = floorf((rows.slopes[row] / unit - base) / static_cast<float>(layout.top_code())) + 1;
    reinterpret_cast<std::int16_t*>(to + layout.bases_offset())[row] = static_cast<std::int16_t>(base);
    reinterpret_cast<std::int16_t*>(to + layout.steps_offset())[row] = static_cast<std::int16_t>(step);
    rows.slopes[row] = 1 / (unit * step);
    rows.offsets[row] = 0.5F - base / step;
  }
  __syncthreads();

  // A thread for each byte.
  for (int at = thread(); at < layout.steps_offset(); at += kThreads) {
    const auto code = [&](int row) {
      return static_cast<int>(__half2float(from[row * cols + at / 2 % cols]) * rows.slopes[row] +
                              rows.offsets[row]);
    };
    const int row = at / 2 / cols * (type == DType::kInt4 ? 4 : 2) + at % 2;
    to[at] = static_cast<std::byte>(type == DType::kInt4 ? code(row) | code(row + 2) << 4 : code(row));
  }
}

}  // namespace

void CudaDevice::store_kv(ConstMatrix keys, ConstMatrix values, const HeadShape& heads, const Rope& rope,
                          std::int64_t offset, std::byte* blocks) {
  launch(compute_, {.x = keys.rows, .y = heads.kv_heads, .threads = threads_for(heads.dim / 2)}, store_rows,
         keys, values, static_cast<int>(heads.dim), rope.by_token, offset, blocks);
}

void CudaDevice::quantize_blocks(const std::byte* blocks, const HeadShape& heads, DType type,
                                 std::byte* out) {
  launch<QuantizeShared>(compute_, {heads.kv_heads * kPageBlocks, 2}, quantize_matrix, blocks,
                         static_cast<int>(heads.dim), type, out);
}

}  // namespace longreach::kernels::cuda
