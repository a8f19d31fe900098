#pragma once

#include "kernels/cpu/open.h"
#include "kernels/cpu/simd.h"
#include "kernels/reference/device.h"

LONGREACH_BEGIN_ISA

// A panel of weights, and a tile of sums, is two vectors wide.
inline constexpr int kTileVectors = 2;
inline constexpr std::int64_t kPanelWidth = kTileVectors * kLanes;

// With fewer, threads would wait long for the last task of a loop.
inline constexpr std::int64_t kTasksPerThread = 8;

// The most rows of one product, and of the products that share a loop. More would not stay in the cache.
inline constexpr std::int64_t kBandRows = kPageTokens;

// Memory that an operation uses while it runs. It grows to the largest request, and keeps no contents.
class Scratch {
 public:
  template <class T>
  T* get(std::int64_t count) {
    if (buffer_.size() < count * sizeof(T)) {
      buffer_ = {};
      buffer_ = map_host_memory(count * sizeof(T));
    }
    return buffer_.as<T>();
  }

 private:
  Buffer buffer_;
};

// Device::apply_gate, on the caller's thread.
void gate_rows(const Gate& gate, ConstMatrix gates, ConstMatrix up, Matrix out);

// The reference device, with vector kernels for the operations that take the time.
class CpuDevice final : public reference::ReferenceDevice {
 public:
  explicit CpuDevice(const CpuSettings& settings)
      : ReferenceDevice(settings.threads),
        bfloat_dot_(settings.bfloat_dot),
        wide_tiles_(settings.wide_tiles) {}

  std::string arithmetic() const override;
  std::int64_t scratch_bytes(const WorkLimits& limits) const override;
  std::optional<PeakRates> measure_peaks(std::span<const std::byte> memory) override;

  void rms_norm(ConstMatrix in, const float* weight, float epsilon, Matrix out) override;
  void matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) override;
  void add_bias(const float* bias, Matrix rows) override;
  void norm_heads(std::int64_t dim, const float* weight, float epsilon, Matrix rows) override;
  void apply_gate(const Gate& gate, ConstMatrix gates, ConstMatrix up, Matrix out) override;
  void gated_mlp(const Product& up, const Weights& down, Matrix out, Write write) override;
  void soft_cap(float cap, Matrix rows) override;
  void find_likeliest(ConstMatrix logits, MatrixView<BestOfGroup> best) override;
  void mix_experts(ConstMatrix in, const Experts& experts, MatrixView<const RoutedExpert> chosen,
                   Matrix out) override;
  void gated_delta(const DeltaLayer& layer, const DeltaRows& rows) override;
  void layer_norm(ConstMatrix in, const float* weight, const float* bias, float epsilon, Matrix out) override;
  void gelu(const float* bias, Gelu form, Matrix rows) override;
  void store_kv(ConstMatrix keys, ConstMatrix values, const HeadShape& heads, const Rope& rope,
                std::int64_t offset, std::byte* blocks) override;
  void sketch(const std::byte* blocks, const HeadShape& heads, std::byte* sketches) override;
  void quantize_blocks(const std::byte* blocks, const HeadShape& heads, DType type, std::byte* out) override;
  void score_blocks(const Queries& queries, const SketchRun& sketches, Matrix scores) override;
  void attend(const Queries& queries, BlockLists blocks, const PartialAttention& state) override;
  void normalize(const PartialAttention& state, Matrix out) override;
  void measure_heat(const Queries& queries, BlockLists blocks, const PartialAttention& state,
                    Matrix heat) override;

 private:
  reference::WeightLayout layout(const Weights& weights) const override;
  void quantize_row(const StoredRows& rows, std::int64_t row, const Weights& weights,
                    std::span<CodedGroup> out) const override;
  void softmax(std::span<float> row, float outside) const override;

  // Products of matrices of one shape and type, which share the threads' loops. Norms and biases are left
  // out.
  void multiply_all(std::span<const Product> products);
  void multiply_grouped(std::span<const Product> products);
  template <class Format>
  void multiply(std::span<const Product> products);
  // Its two steps.
  template <class Format>
  void prepare_tiles(std::span<const Product> products, typename Format::Input* tiles);
  template <class Format>
  void multiply_tiles(std::span<const Product> products, const typename Format::Input* tiles);
  // For a band of rows, with int8 or int4 weights. The gated outputs are rounded while they are in the cache.
  void gated_codes(const Product& up, const Product& down);
  // Some of the pairs of a mixture, in rising order of their experts.
  struct ExpertPair;
  void mix_wave(ConstMatrix in, const Experts& experts, std::span<const ExpertPair> pairs, Matrix out);
  void attend_by_tiles(const Queries& queries, BlockLists blocks, const PartialAttention& state);
  // A row for each thread, in which it widens a tile of quantised blocks.
  MatrixView<std::byte> tile_rooms(std::int64_t dim);

  std::int64_t matmul_scratch_bytes(const WorkLimits& limits) const;
  static std::int64_t experts_scratch_bytes(const WorkLimits& limits);
  std::int64_t attention_scratch_bytes(const WorkLimits& limits) const;

  bool bfloat_dot_;
  bool wide_tiles_;
  Scratch inputs_;
  Scratch gated_;
  Scratch widened_;
  Scratch tiles_;
  Scratch pairs_;
};

LONGREACH_END_ISA
