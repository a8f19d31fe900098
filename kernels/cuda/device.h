#pragma once

#include <array>
#include <map>
#include <string>

#include "kernels/cuda/blas.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/queue.h"
#include "kernels/cuda/settings.h"
#include "kernels/cuda/stream_device.h"

namespace longreach::kernels::cuda {

struct BlockSource;

// One CUDA card. Each group of operations is defined beside its kernels.
class CudaDevice final : public StreamDevice, private PagedAttention {
 public:
  CudaDevice(int index, const cudaDeviceProp& card, const Warn& warn);

  std::string name() const override { return name_; }
  std::string arithmetic() const override;
  bool rounds_to_half() const override { return true; }

  Kernels kernels() const override { return settings_.kernels; }
  void limit_kernels(Kernels most) override { settings_.kernels = std::min(settings_.kernels, most); }
  std::int64_t chunk_pages(double /*share*/) const override { return settings_.chunk_pages; }
  std::vector<InstructionCheck> check_instructions() override;

  cudaStream_t compute_stream() const override { return compute_.stream(); }
  std::optional<Card> card() const override;
  Buffer allocate(std::size_t size) override;
  Buffer allocate_host(std::size_t size) override;
  Buffer pin(std::span<std::byte> memory) override;
  void reserve(const WorkLimits& limits) override { scratch(scratch_bytes(limits)); }

  void copy(std::span<const Copy> copies, Stream stream) override;
  std::unique_ptr<Event> record(Stream stream) override;
  void wait(Stream stream, const Event& event) override;
  std::unique_ptr<Graph> capture(const std::function<void()>& work) override;

  void pack(const StoredRows& rows, const Weights& weights) override;

  void embed(const Weights& table, std::span<const std::int32_t> tokens, Matrix out) override;
  void rms_norm(ConstMatrix in, const float* weight, float epsilon, Matrix out) override;
  void matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) override;
  void add_bias(const float* bias, Matrix rows) override;
  void scale_rows(float factor, Matrix rows) override;
  void norm_heads(std::int64_t dim, const float* weight, float epsilon, Matrix rows) override;
  void apply_gate(const Gate& gate, ConstMatrix gates, ConstMatrix up, Matrix out) override;
  void soft_cap(float cap, Matrix rows) override;
  void project(const Product& product) override;
  void gated_mlp(const Product& up, const Weights& down, Matrix out, Write write) override;
  void route(ConstMatrix logits, const Routing& routing, MatrixView<RoutedExpert> chosen) override;
  void mix_experts(ConstMatrix in, const Experts& experts, MatrixView<const RoutedExpert> chosen,
                   Matrix out) override;
  void gated_delta(const DeltaLayer& layer, const DeltaRows& rows) override;
  void find_likeliest(ConstMatrix logits, MatrixView<BestOfGroup> best) override;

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

  void reset(const PartialAttention& state, const float* sink_logits) override;
  void attend(const Queries& queries, BlockLists blocks, const PartialAttention& state) override;
  void log_totals(const PartialAttention& state, Matrix out) override;
  void normalize(const PartialAttention& state, Matrix out) override;
  void measure_heat(const Queries& queries, BlockLists blocks, const PartialAttention& state,
                    Matrix heat) override;

  PagedAttention* paged() override { return fuses() ? this : nullptr; }

 private:
  void upload(void* to, std::span<const std::byte> bytes) override;
  void attend(const Queries& queries, const PagedBlocks& blocks, const PartialAttention& state) override;
  void score_blocks(const Queries& queries, const PagedChunk& chunk, const PagedLayer& layer,
                    Matrix scores) override;
  void decode(const DecodeBatch& batch, const PagedLayer& layer, ConstMatrix queries, ConstMatrix keys,
              ConstMatrix values, Matrix out) override;

  bool fuses() const { return settings_.kernels >= Kernels::kFused; }
  bool has_mma() const { return settings_.kernels == Kernels::kTensorCores; }
  // Neither end of these is pageable.
  void copy_directly(std::span<const Copy> copies, Queue& on);
  void copy_through_ring(std::span<const Copy> copies, Queue& on);

  Queue& queue(Stream stream) { return stream == Stream::kCompute ? compute_ : copy_; }

  // Memory for one operation, which keeps no contents.
  std::byte* scratch(std::int64_t size);
  template <class Layout, class... Arguments>
  Layout scratch_as(const Arguments&... arguments) {
    Arena arena(scratch(bytes_of<Layout>(arguments...)));
    return Layout(arguments..., arena);
  }

  // The ways to multiply. A `gated` product has the gate's outputs first, and gives them gated.
  bool suits_mma(const Product& product) const;
  void multiply_on_mma(const Product& product, bool gated);
  // `product` is that of the first expert with all the pairs. No tile has more than `most_rows`.
  void multiply_experts_on_mma(const Product& product, bool gated, std::int64_t stride,
                               std::span<const ExpertTile> tiles, std::int64_t most_rows);
  static bool suits_few_rows(const Product& product);
  void multiply_few_rows(const Product& product, bool gated);
  void multiply_by_tiles(const Product& product);
  void gate_by_tiles(const Product& up, const Product& down);
  // These two take the inputs that lie ready in `room`.
  void finish_by_tiles(const Product& product, const ProductScratch& room);
  void multiply_tile(const Weights& weights, std::int64_t first, const ProductScratch& room, Matrix tile);
  // Blas::project, with the bits of one call for each page of the rows.
  void project_as_pages(DType type, const std::byte* in, const std::byte* weights, std::int64_t inputs,
                        Matrix out);

  // The ways to attend.
  void attend_to(const Queries& queries, const BlockSource& blocks, const PartialAttention& state);
  void attend_split(const Queries& queries, const BlockSource& blocks, const PartialAttention& state);
  void attend_gathered(const Queries& queries, const BlockSource& blocks, const PartialAttention& state);
  void attend_fused(const Queries& queries, const BlockSource& blocks, const PartialAttention& state);
  void merge(const TileResults& results, std::int64_t tiles, const HeadShape& heads,
             const PartialAttention& state);

  Settings settings_;
  Queue compute_;
  Queue copy_;
  Memory memory_;
  Blas blas_;
  Buffer counters_;  // For is_last_block().
  Buffer scratch_;
  std::int64_t scratch_moves_ = 0;
  // For each shape of product: whether cuBLAS was seen to give it the bits of its pages.
  std::map<std::array<std::int64_t, 5>, bool> as_its_pages_;
  std::string card_name_;
  std::string name_;
  std::string arithmetic_;
};

// Whether the current device has code for the kernels, or can compile it.
cudaError_t probe_kernels();

}  // namespace longreach::kernels::cuda
