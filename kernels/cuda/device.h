#pragma once

#include <string>

#include "kernels/cuda/blas.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/queue.h"
#include "kernels/cuda/stream_device.h"

namespace longreach::kernels::cuda {

// One CUDA card. Each group of operations is defined beside its kernels.
class CudaDevice final : public StreamDevice {
 public:
  CudaDevice(int index, const cudaDeviceProp& card, const Warn& warn);

  std::string name() const override { return name_; }
  std::string arithmetic() const override { return arithmetic_; }
  bool rounds_to_half() const override { return true; }

  cudaStream_t compute_stream() const override { return compute_.stream(); }
  std::optional<Card> card() const override;
  Buffer allocate(std::size_t size) override;
  Buffer allocate_host(std::size_t size) override;
  void reserve(const WorkLimits& limits) override { scratch(scratch_bytes(limits)); }

  void copy(std::span<const Copy> copies, Stream stream) override;
  std::unique_ptr<Event> record(Stream stream) override;
  void wait(Stream stream, const Event& event) override;

  void pack(const StoredRows& rows, const Weights& weights) override;

  void embed(const Weights& table, std::span<const std::int32_t> tokens, Matrix out) override;
  void rms_norm(ConstMatrix in, const float* weight, float epsilon, Matrix out) override;
  void matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) override;
  void add_bias(const float* bias, Matrix rows) override;
  void scale_rows(float factor, Matrix rows) override;
  void silu_gate(Matrix gate, ConstMatrix up) override;

  void layer_norm(ConstMatrix in, const float* weight, const float* bias, float epsilon, Matrix out) override;
  void gelu(const float* bias, Gelu form, Matrix rows) override;
  void add_scaled(ConstMatrix in, const float* scale, Matrix out) override;

  void zero(std::span<float> values) override;
  void sum_squares(ConstMatrix in, float* sums) override;
  void rms_scale(const float* sums, std::int64_t width, const float* weight, float epsilon,
                 Matrix rows) override;

  void store_kv(ConstMatrix keys, ConstMatrix values, const HeadShape& heads, const Rope& rope,
                std::int64_t offset, std::byte* blocks) override;
  void sketch(const std::byte* blocks, const HeadShape& heads, std::byte* sketches) override;
  void quantize_blocks(const std::byte* blocks, const HeadShape& heads, DType type, std::byte* out) override;
  void find_not_finite(std::span<const Half> values, std::int32_t* found) override;

  void score_blocks(const Queries& queries, const SketchRun& sketches, Matrix scores) override;
  void select_blocks(Matrix scores, const Sampling& sampling, MatrixView<SelectedBlock> chosen) override;

  void reset(const PartialAttention& state) override;
  void attend(const Queries& queries, BlockLists blocks, const PartialAttention& state) override;
  void log_totals(const PartialAttention& state, Matrix out) override;
  void normalize(const PartialAttention& state, Matrix out) override;
  void measure_heat(const Queries& queries, BlockLists blocks, const PartialAttention& state,
                    Matrix heat) override;

 private:
  Queue& queue(Stream stream) { return stream == Stream::kCompute ? compute_ : copy_; }

  // Memory for one operation, which keeps no contents.
  std::byte* scratch(std::int64_t size);
  template <class Layout, class... Arguments>
  Layout scratch_as(const Arguments&... arguments) {
    Arena arena(scratch(bytes_of<Layout>(arguments...)));
    return Layout(arguments..., arena);
  }

  void multiply_few_rows(ConstMatrix in, const Weights& weights, Matrix out, Write write);
  void multiply_by_tiles(ConstMatrix in, const Weights& weights, Matrix out, Write write);

  void attend_split(const Queries& queries, BlockLists blocks, const PartialAttention& state);
  void attend_gathered(const Queries& queries, BlockLists blocks, const PartialAttention& state);
  void merge(const TileResults& results, std::int64_t tiles, const HeadShape& heads,
             const PartialAttention& state);

  Queue compute_;
  Queue copy_;
  Memory memory_;
  Blas blas_;
  Buffer scratch_;
  std::string card_name_;
  std::string name_;
  std::string arithmetic_;
};

// Whether the current device has code for the kernels, or can compile it.
cudaError_t probe_kernels();

}  // namespace longreach::kernels::cuda
