#pragma once

#include "kernels/device.h"
#include "kernels/reference/weight_layout.h"
#include "kernels/thread_pool.h"

namespace longreach::kernels::reference {

// Every operation in plain loops, on any processor. It defines the results that faster devices are checked
// against. Work is done before a call returns, so its streams and events are trivial.
class ReferenceDevice : public Device {
 public:
  explicit ReferenceDevice(int threads) : pool_(threads) {}

  std::string name() const final;
  std::string arithmetic() const override { return "reference"; }

  Buffer allocate(std::size_t size) final { return map_host_memory(size); }
  Buffer allocate_host(std::size_t size) final { return map_host_memory(size); }
  bool shares_host_memory() const final { return true; }
  std::int64_t scratch_bytes(const WorkLimits& limits) const override;

  void copy(std::span<const Copy> copies, Stream stream) final;
  std::unique_ptr<Event> record(Stream stream) final;
  void wait(Stream /*stream*/, const Event& event) final { event.synchronize(); }

  std::int64_t packed_bytes(const Weights& weights) const final { return layout(weights).bytes(); }
  void pack(const StoredRows& rows, const Weights& weights) final;

  void embed(const Weights& table, std::span<const std::int32_t> tokens, Matrix out) final;
  void rms_norm(ConstMatrix in, const float* weight, float epsilon, Matrix out) override;
  void matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) override;
  void add_bias(const float* bias, Matrix rows) override;
  void scale_rows(float factor, Matrix rows) final;
  void norm_heads(std::int64_t dim, const float* weight, float epsilon, Matrix rows) override;
  void apply_gate(const Gate& gate, ConstMatrix gates, ConstMatrix up, Matrix out) override;
  void soft_cap(float cap, Matrix rows) override;
  void route(ConstMatrix logits, const Routing& routing, MatrixView<RoutedExpert> chosen) final;
  void mix_experts(ConstMatrix in, const Experts& experts, MatrixView<const RoutedExpert> chosen,
                   Matrix out) override;
  void gated_delta(const DeltaLayer& layer, const DeltaRows& rows) override;
  void find_likeliest(ConstMatrix logits, MatrixView<BestOfGroup> best) override;

  void layer_norm(ConstMatrix in, const float* weight, const float* bias, float epsilon, Matrix out) override;
  void gelu(const float* bias, Gelu form, Matrix rows) override;
  void add_scaled(ConstMatrix in, const float* scale, Matrix out) final;

  void zero(std::span<float> values) final;
  void sum_squares(ConstMatrix in, float* sums) final;
  void rms_scale(const float* sums, std::int64_t width, const float* weight, float epsilon,
                 Matrix rows) final;

  void store_kv(ConstMatrix keys, ConstMatrix values, const HeadShape& heads, const Rope& rope,
                std::int64_t offset, std::byte* blocks) override;
  void sketch(const std::byte* blocks, const HeadShape& heads, std::byte* sketches) override;
  void quantize_blocks(const std::byte* blocks, const HeadShape& heads, DType type, std::byte* out) override;
  void find_not_finite(std::span<const Half> values, std::int32_t* found) final;

  void score_blocks(const Queries& queries, const SketchRun& sketches, Matrix scores) override;
  void select_blocks(Matrix scores, const Sampling& sampling, MatrixView<SelectedBlock> chosen) final;

  void reset(const PartialAttention& state, const float* sink_logits) final;
  void attend(const Queries& queries, BlockLists blocks, const PartialAttention& state) override;
  void log_totals(const PartialAttention& state, Matrix out) final;
  void normalize(const PartialAttention& state, Matrix out) override;
  void measure_heat(const Queries& queries, BlockLists blocks, const PartialAttention& state,
                    Matrix heat) override;

 protected:
  virtual WeightLayout layout(const Weights& weights) const { return {weights, 1, 1}; }
  virtual void quantize_row(const StoredRows& rows, std::int64_t row, const Weights& weights,
                            std::span<CodedGroup> out) const;
  // With exp(outside) added to the denominator.
  virtual void softmax(std::span<float> row, float outside) const;

  // Makes a row of DeltaRows::gates each head's beta, and then its decay.
  static void settle_delta_gates(const DeltaLayer& layer, float* gates);
  static void remember_delta_inputs(const DeltaLayer& layer, const RecurrentChunk& chunk, ConstMatrix inputs);

  // Calls body(row) for each row, on as many threads as the size is worth.
  template <class Body>
  void for_each_row(ConstMatrix rows, const Body& body) {
    pool_.for_ranges(rows.rows, ceil_div(kGrain, rows.cols),
                     [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                       for (std::int64_t row = begin; row < end; ++row) body(row);
                     });
  }

  // Fewer elements than this are not worth handing to another thread.
  static constexpr std::int64_t kGrain = 4 << 10;

  ThreadPool pool_;
};

}  // namespace longreach::kernels::reference
