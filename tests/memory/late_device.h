#pragma once

#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#include "kernels/device.h"

namespace longreach::test {

// A device with no arithmetic, whose work runs only once an event is waited for. A missing wait therefore
// gives wrong bytes, which the CPU would hide.
class LateDevice final : public kernels::Device {
 public:
  bool shares_memory = true;

  void enqueue(std::function<void()> work) { queued_.push_back(std::move(work)); }

  std::string name() const override { return "late"; }
  std::string arithmetic() const override { return "none"; }
  kernels::Buffer allocate(std::size_t size) override { return kernels::map_host_memory(size); }
  kernels::Buffer allocate_host(std::size_t size) override { return kernels::map_host_memory(size); }
  bool shares_host_memory() const override { return shares_memory; }
  std::int64_t scratch_bytes(const kernels::WorkLimits&) const override { return 0; }

  void copy(std::span<const kernels::Copy> copies, kernels::Stream) override {
    enqueue([list = std::vector(copies.begin(), copies.end())] {
      for (const kernels::Copy& one : list) std::memcpy(one.to, one.from, one.size);
    });
  }
  std::unique_ptr<kernels::Event> record(kernels::Stream) override {
    return std::make_unique<Point>(queued_);
  }
  void wait(kernels::Stream, const kernels::Event&) override {}

 private:
  using Work = std::vector<std::function<void()>>;
  using ConstMatrix = kernels::ConstMatrix;
  using Matrix = kernels::Matrix;
  using Partial = kernels::PartialAttention;
  using Queries = kernels::Queries;
  using Weights = kernels::Weights;

  class Point : public kernels::Event {
   public:
    explicit Point(Work& queued) : queued_(queued) {}
    bool done() const override { return queued_.empty(); }
    void synchronize() const override {
      for (const auto& work : std::exchange(queued_, {})) work();
    }

   private:
    Work& queued_;
  };

  std::int64_t packed_bytes(const Weights&) const override { return 0; }
  void pack(const kernels::StoredRows&, const Weights&) override {}
  void embed(const Weights&, std::span<const std::int32_t>, Matrix) override {}
  void rms_norm(ConstMatrix, const float*, float, Matrix) override {}
  void matmul(ConstMatrix, const Weights&, Matrix, kernels::Write) override {}
  void add_bias(const float*, Matrix) override {}
  void scale_rows(float, Matrix) override {}
  void norm_heads(std::int64_t, const float*, float, Matrix) override {}
  void apply_gate(const kernels::Gate&, ConstMatrix, ConstMatrix, Matrix) override {}
  void soft_cap(float, Matrix) override {}
  void route(ConstMatrix, const kernels::Routing&, kernels::MatrixView<kernels::RoutedExpert>) override {}
  void mix_experts(ConstMatrix, const kernels::Experts&, kernels::MatrixView<const kernels::RoutedExpert>,
                   Matrix) override {}
  void gated_delta(const kernels::DeltaLayer&, const kernels::DeltaRows&) override {}
  void find_likeliest(ConstMatrix, kernels::MatrixView<kernels::BestOfGroup>) override {}
  void layer_norm(ConstMatrix, const float*, const float*, float, Matrix) override {}
  void gelu(const float*, kernels::Gelu, Matrix) override {}
  void add_scaled(ConstMatrix, const float*, Matrix) override {}
  void zero(std::span<float>) override {}
  void sum_squares(ConstMatrix, float*) override {}
  void rms_scale(const float*, std::int64_t, const float*, float, Matrix) override {}
  void store_kv(ConstMatrix, ConstMatrix, const kernels::HeadShape&, const kernels::Rope&, std::int64_t,
                std::byte*) override {}
  void quantize_blocks(const std::byte*, const kernels::HeadShape&, kernels::DType, std::byte*) override {}
  void sketch(const std::byte*, const kernels::HeadShape&, std::byte*) override {}
  void find_not_finite(std::span<const kernels::Half>, std::int32_t*) override {}
  void score_blocks(const Queries&, const kernels::SketchRun&, Matrix) override {}
  void select_blocks(Matrix, const kernels::Sampling&, kernels::MatrixView<kernels::SelectedBlock>) override {
  }
  void reset(const Partial&, const float*) override {}
  void attend(const Queries&, kernels::BlockLists, const Partial&) override {}
  void log_totals(const Partial&, Matrix) override {}
  void normalize(const Partial&, Matrix) override {}
  void measure_heat(const Queries&, kernels::BlockLists, const Partial&, Matrix) override {}

  Work queued_;
};

}  // namespace longreach::test
