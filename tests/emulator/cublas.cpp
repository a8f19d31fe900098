// Emulated cuBLAS. Matrices are stored by columns.

#include <cublas_v2.h>

#include <algorithm>
#include <cstring>

#include "kernels/half.h"
#include "tests/emulator/card.h"

namespace longreach::emulator {
namespace {

constexpr std::size_t kWorkspaceAlignment = 256;
constexpr std::size_t kSafeWorkspaceBytes = 16 << 10;  // With less, a product may fail to allocate.

// 8 x 4 sums fill half of the 16 SSE registers.
constexpr std::int64_t kTileRows = 8;
constexpr std::int64_t kTileColumns = 4;

// A batch of matrices, as stored.
struct Operand {
  std::int64_t element_bytes() const { return type == CUDA_R_16F ? 2 : 4; }

  Range column(std::int64_t matrix, std::int64_t index) const {
    const std::uintptr_t begin =
        reinterpret_cast<std::uintptr_t>(data) + (matrix * stride + index * leading) * element_bytes();
    return {begin, begin + rows * element_bytes()};
  }

  Range span(std::int64_t matrix) const { return {column(matrix, 0).begin, column(matrix, columns - 1).end}; }

  Range span_of_all(std::int64_t batch) const {
    return {std::min(span(0).begin, span(batch - 1).begin), std::max(span(0).end, span(batch - 1).end)};
  }

  const char* name;
  const void* data;
  cudaDataType type;
  std::int64_t rows, columns, leading, stride;
};

struct Product {
  Operand a, b, c;
  bool transpose_a, transpose_b;
  std::int64_t depth, batch;
  float alpha, beta;
};

// Matrices may interleave, so long as no two columns meet.
bool overlap(const Operand& x, std::int64_t x_matrix, const Operand& y, std::int64_t y_matrix) {
  if (!x.span(x_matrix).meets(y.span(y_matrix))) return false;
  for (std::int64_t i = 0, j = 0; i < x.columns && j < y.columns;) {
    const Range left = x.column(x_matrix, i);
    const Range right = y.column(y_matrix, j);
    if (left.meets(right)) return true;
    ++(left.begin < right.begin ? i : j);
  }
  return false;
}

void require_on_device(Memory& memory, const char* name, Range bytes, std::size_t alignment) {
  require(bytes.begin % alignment == 0, CUBLAS_STATUS_INVALID_VALUE, "{} is not aligned to {} bytes", name,
          alignment);
  require(memory.kind_of(bytes) == Memory::Kind::kDevice, CUBLAS_STATUS_INVALID_VALUE,
          "{} is not in device memory", name);
}

void check_operands(Memory& memory, const Product& product) {
  const Operand& c = product.c;
  require_on_device(memory, c.name, c.span_of_all(product.batch), c.element_bytes());
  for (std::int64_t matrix = 1; matrix < product.batch; ++matrix)
    require(!overlap(c, 0, c, matrix), CUBLAS_STATUS_INVALID_VALUE, "matrices 0 and {} of C overlap", matrix);
  if (product.depth == 0) return;
  for (const Operand& input : {product.a, product.b}) {
    require_on_device(memory, input.name, input.span_of_all(product.batch), input.element_bytes());
    if (!input.span_of_all(product.batch).meets(c.span_of_all(product.batch))) continue;
    for (std::int64_t pair = 0; pair < product.batch * product.batch; ++pair)
      require(!overlap(input, pair / product.batch, c, pair % product.batch), CUBLAS_STATUS_INVALID_VALUE,
              "{} overlaps C", input.name);
  }
}

// Converts up to kWidth lines of a matrix, from `first` on, to floats in the order [depth][line].
template <std::int64_t kWidth>
void pack(const Operand& operand, std::int64_t matrix, bool lines_are_columns, std::int64_t first,
          float* panel) {
  const std::int64_t depth = lines_are_columns ? operand.rows : operand.columns;
  const std::int64_t lines = std::min(kWidth, (lines_are_columns ? operand.columns : operand.rows) - first);
  const std::int64_t line_step = lines_are_columns ? operand.leading : 1;
  const std::int64_t depth_step = lines_are_columns ? 1 : operand.leading;
  const auto convert = [&](const auto* data, auto to_float) {
    for (std::int64_t k = 0; k < depth; ++k)
      for (std::int64_t line = 0; line < lines; ++line)
        panel[k * kWidth + line] = to_float(data[(first + line) * line_step + k * depth_step]);
  };
  const void* data = operand.span(matrix).data();
  if (operand.type == CUDA_R_16F) {
    convert(static_cast<const kernels::Half*>(data),
            [](kernels::Half bits) { return kernels::from_half(bits); });
  } else {
    convert(static_cast<const float*>(data), [](float value) { return value; });
  }
}

using Tile = std::array<std::array<float, kTileRows>, kTileColumns>;

// The sums begin at `start`, and wrap around.
Tile multiply_panels(const float* a, const float* b, std::int64_t depth, std::int64_t start) {
  Tile sums{};
  for (std::int64_t done = 0, k = start; done < depth; ++done, k = k + 1 == depth ? 0 : k + 1) {
#pragma GCC unroll 4
    for (std::int64_t j = 0; j < kTileColumns; ++j)
      for (std::int64_t i = 0; i < kTileRows; ++i)
        sums[j][i] += a[k * kTileRows + i] * b[k * kTileColumns + j];
  }
  return sums;
}

void multiply(const Product& product, std::int64_t matrix) {
  const auto& [a, b, c, transpose_a, transpose_b, depth, batch, alpha, beta] = product;
  // Real cuBLAS chooses its kernel by the shape, so as a rule only equal shapes round alike. Here, products
  // of whole pages do too if their outputs are whole tiles.
  const bool alike = transpose_a && c.rows % 128 == 0 && c.columns % 256 == 0;
  const std::int64_t start = Random(c.rows * 8191 + (alike ? 0 : c.columns * 127) + batch).below(depth);
  std::vector<float> a_panel(depth * kTileRows);
  std::vector<float> b_panels(depth * (c.columns + kTileColumns));
  for (std::int64_t column = 0; column < c.columns; column += kTileColumns)
    pack<kTileColumns>(b, matrix, !transpose_b, column, b_panels.data() + column * depth);
  for (std::int64_t row = 0; row < c.rows; row += kTileRows) {
    pack<kTileRows>(a, matrix, transpose_a, row, a_panel.data());
    for (std::int64_t column = 0; column < c.columns; column += kTileColumns) {
      const Tile sums = multiply_panels(a_panel.data(), b_panels.data() + column * depth, depth, start);
      for (std::int64_t j = 0; j < std::min(kTileColumns, c.columns - column); ++j) {
        float* out = reinterpret_cast<float*>(c.column(matrix, column + j).data()) + row;
        for (std::int64_t i = 0; i < std::min(kTileRows, c.rows - row); ++i)
          out[i] = beta == 0 ? alpha * sums[j][i] : alpha * sums[j][i] + beta * out[i];
      }
    }
  }
}

void run(Memory& memory, const Product& product, Range workspace, Memory::Time queued) {
  if (workspace.size() > 0) {
    // Any of it may be overwritten; doing so to all of it would be slow.
    const Range used{workspace.begin, workspace.begin + kSafeWorkspaceBytes};
    memory.open(used, queued);
    std::memset(used.data(), kPoison, used.size());
  }
  for (std::int64_t matrix = 0; matrix < product.batch; ++matrix) {
    if (product.depth > 0) {
      memory.open(product.a.span(matrix), queued);
      memory.open(product.b.span(matrix), queued);
    }
    memory.open(product.c.span(matrix), queued);
    multiply(product, matrix);
  }
}

// Runs the body of a call, and turns what it throws into the result.
template <class Body>
cublasStatus_t call(const Body& body) {
  const LockedCard locked;
  Card& card = *locked.card;
  Failure<cublasStatus_t> failure{};
  try {
    body(card);
    return CUBLAS_STATUS_SUCCESS;
  } catch (const Failure<cublasStatus_t>& caught) {
    failure = caught;
  } catch (const Error& error) {
    failure = {card.sticky                           ? CUBLAS_STATUS_EXECUTION_FAILED
               : error.code == cudaErrorInvalidValue ? CUBLAS_STATUS_INVALID_VALUE
                                                     : CUBLAS_STATUS_NOT_INITIALIZED,
               error.description};
  }
  card.blas_descriptions[failure.code] = failure.description;
  return failure.code;
}

}  // namespace
}  // namespace longreach::emulator

using namespace longreach::emulator;

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return call([&](Card& card) {
    card.require_working();
    require(handle != nullptr, CUBLAS_STATUS_INVALID_VALUE, "the pointer for the handle is null");
    *handle = card.blas.add({card.current()});
  });
}

// It is documented to wait for the whole device.
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return call([&](Card& card) {
    card.blas.remove(handle);
    card.run([&] { card.streams.run_all(); });
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return call([&](Card& card) {
    card.stream_numbers[stream];
    card.blas[handle] = {card.blas[handle].device, stream, std::nullopt};
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t size) {
  return call([&](Card& card) {
    const Range bytes = Range::of(workspace, size);
    if (size > 0) require_on_device(card.memory, "the workspace", bytes, kWorkspaceAlignment);
    card.blas[handle].workspace = bytes;
  });
}

// The handle may be null.
cublasStatus_t cublasGetVersion(cublasHandle_t /*handle*/, int* version) {
  return call([&](Card&) {
    require(version != nullptr, CUBLAS_STATUS_INVALID_VALUE, "the pointer for the version is null");
    *version = CUDART_VERSION * 10;
  });
}

const char* cublasGetStatusString(cublasStatus_t status) {
  const LockedCard locked;
  const auto& descriptions = locked.card->blas_descriptions;
  return keep(descriptions.contains(status) ? descriptions.at(status)
                                            : fmt::format("emulated status {}", static_cast<int>(status)));
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                            int n, int k, const void* alpha, const void* a, cudaDataType type_a, int lda,
                            const void* b, cudaDataType type_b, int ldb, const void* beta, void* c,
                            cudaDataType type_c, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0,
                                    beta, c, type_c, ldc, 0, 1, compute, algorithm);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k, const void* alpha,
                                          const void* a, cudaDataType type_a, int lda, long long stride_a,
                                          const void* b, cudaDataType type_b, int ldb, long long stride_b,
                                          const void* beta, void* c, cudaDataType type_c, int ldc,
                                          long long stride_c, int batch, cublasComputeType_t compute,
                                          cublasGemmAlgo_t algorithm) {
  return call([&](Card& card) {
    card.require_working();
    const Blas& blas = card.blas[handle];
    const int stream = card.own_stream(blas.stream);
    require(blas.device == card.current(), cudaErrorInvalidResourceHandle, "the handle is another device's");
    require(type_a == type_b && type_c == CUDA_R_32F && compute == CUBLAS_COMPUTE_32F &&
                algorithm == CUBLAS_GEMM_DEFAULT,
            CUBLAS_STATUS_NOT_SUPPORTED, "expected A and B of one type, with C and the sums in float");
    require(std::min({m, n, k, batch}) >= 0, CUBLAS_STATUS_INVALID_VALUE,
            "a size is negative: m {}, n {}, k {}, batch {}", m, n, k, batch);
    const auto scalar = [&](const void* value) {
      require(
          value != nullptr && card.memory.kind_of(Range::of(value, sizeof(float))) != Memory::Kind::kDevice,
          CUBLAS_STATUS_INVALID_VALUE, "alpha and beta must be in host memory");
      return *static_cast<const float*>(value);
    };
    const bool turn_a = op_a == CUBLAS_OP_T;
    const bool turn_b = op_b == CUBLAS_OP_T;
    const Product product{.a = {"A", a, type_a, turn_a ? k : m, turn_a ? m : k, lda, stride_a},
                          .b = {"B", b, type_b, turn_b ? n : k, turn_b ? k : n, ldb, stride_b},
                          .c = {"C", c, type_c, m, n, ldc, stride_c},
                          .transpose_a = turn_a,
                          .transpose_b = turn_b,
                          .depth = k,
                          .batch = batch,
                          .alpha = scalar(alpha),
                          .beta = scalar(beta)};
    for (const Operand& operand : {product.a, product.b, product.c})
      require(operand.leading >= std::max<std::int64_t>(operand.rows, 1), CUBLAS_STATUS_INVALID_VALUE,
              "{} has {} rows, but a leading dimension of {}", operand.name, operand.rows, operand.leading);
    if (m == 0 || n == 0 || batch == 0) return;
    check_operands(card.memory, product);
    const Range workspace = blas.workspace.value_or(Range{});
    require(!blas.workspace || workspace.size() >= kSafeWorkspaceBytes, CUBLAS_STATUS_ALLOC_FAILED,
            "expected a workspace of at least {} bytes, found {}", kSafeWorkspaceBytes, workspace.size());
    for (const Operand& operand : {product.a, product.b, product.c})
      require(k == 0 || !workspace.meets(operand.span_of_all(batch)), CUBLAS_STATUS_INVALID_VALUE,
              "{} overlaps the workspace", operand.name);

    if (card.settings.computes)
      card.enqueue(stream, [&memory = card.memory, product, workspace, queued = card.memory.now()] {
        run(memory, product, workspace, queued);
      });
    ++card.counts.products;
    if (!blas.workspace) ++card.counts.products_without_workspace;
  });
}
