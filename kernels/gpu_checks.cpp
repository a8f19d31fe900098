#include "kernels/gpu_checks.h"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "kernels/checks.h"

namespace longreach::kernels {
namespace {

// Chunks on the same few pages, each with a tail of its own, and their decoding in both ways.
class DecodeTrial {
 public:
  DecodeTrial(Device& gpu, DType type)
      : gpu_(gpu), bench_(gpu, 1), pages_(bench_.pages(kHeads, kPages * kPageTokens, type)) {
    layer_ = {kHeads, pages_.rope, type, 0, 5};
    layer_.sink_logits = bench_.random(1, kHeads.query_heads).data;
    std::vector<BlockTable> tables;
    for (std::int64_t page = 0; page < kPages; ++page) {
      std::byte* sketches = bench_.allocate(kHeads.kv_heads * sketch_bytes(kHeads.dim));
      gpu.sketch(pages_.blocks[page], kHeads, sketches);
      sketches_.push_back(sketches);
      std::vector<const std::byte*> items{sketches};
      for (std::int64_t i = 0; i < kHeads.kv_heads * kPageBlocks; ++i)
        items.push_back(pages_.lists().row(i / kPageBlocks)[page * kPageBlocks + i % kPageBlocks].data);
      tables.push_back(bench_.on_device(items));
    }
    // A sample with a focus, a folded selection, and dense attention.
    chunks_ = {
        {.position = 808,
         .sink_blocks = 1,
         .window_block = 16,
         .far_taken = 9,
         .samples = true,
         .focus = bench_.on_device(focus_),
         .focus_blocks = 2,
         .focus_in_tail = 1,
         .focus_fold = 300},
        {.position = 768, .first_row = 1, .sink_blocks = 1, .window_block = 16, .far_taken = 3, .fold = 512},
        {.position = 300, .first_row = 2}};
    const BlockTable* all = bench_.on_device(tables);
    for (PagedChunk& chunk : chunks_) {
      chunk.pages = all;
      chunk.tail = bench_.pages(kHeads, chunk.position % kPageTokens + 1).blocks.front();
      chunk.selections = bench_.on_device(std::vector<SelectedBlock>(kHeads.kv_heads * kPageBlocks * kPages));
    }
  }

  bool passes() {
    const DecodeBatch batch{chunks_, bench_.on_device(chunks_), bench_.state({queries_, kHeads}),
                            bench_.random(kRows, kHeads.query_heads).data,
                            bench_.random(kRows * kHeads.query_heads, kPages * kPageBlocks)};
    const Matrix out = bench_.random(kRows, kHeads.query_width());
    const auto decode = [&] { gpu_.paged()->decode(batch, layer_, queries_, keys_, values_, out); };
    decode();
    const std::vector<float> paged = bench_.download(out);
    if (const std::unique_ptr<Graph> graph = gpu_.capture(decode)) {
      gpu_.zero(out.extent());
      if (!graph->launch() || bench_.download(out) != paged) return false;
    }
    gpu_.zero(out.extent());
    for (const PagedChunk& chunk : chunks_) decode_listed(chunk, out.slice_rows(chunk.first_row, 1));
    return bench_.download(out) == paged;
  }

 private:
  static constexpr HeadShape kHeads{9, 1, 16};  // A group that takes two blocks of threads.
  static constexpr std::int64_t kPages = 3;
  static constexpr std::int64_t kRows = 3;

  void decode_listed(PagedChunk chunk, Matrix out) {
    chunk.focus = focus_.data();
    gpu_.store_kv(keys_.slice_rows(chunk.first_row, 1), values_.slice_rows(chunk.first_row, 1), kHeads,
                  pages_.rope, chunk.position % kPageTokens, chunk.tail);
    Queries query{queries_.slice_rows(chunk.first_row, 1), kHeads, pages_.rope, chunk.position};
    const PartialAttention state = bench_.state(query, layer_.sink_logits);
    std::vector<SelectedBlock> selection;
    for (int kind = 0; kind < kRuns; ++kind) {
      if (static_cast<Run>(kind) == Run::kFar && chunk.selects(layer_))
        selection = select(chunk, query, state);
      const BlockRun run = chunk.run(static_cast<Run>(kind), layer_, selection.data());
      std::vector<BlockRef> refs;
      for (std::int64_t i = 0; i < kHeads.kv_heads * run.count; ++i) {
        const std::int64_t head = i / run.count;
        BlockRef& ref = refs.emplace_back(run.at(head, i % run.count));
        ref.data = run.in_tail
                       ? block_of(chunk.tail, head, ref.index % kPageBlocks * kBlockTokens, kHeads.dim)
                       : pages_.lists().row(head)[ref.index].data;
      }
      query.fold = run.folding();
      if (!refs.empty())
        gpu_.attend(query,
                    {{refs.data(), kHeads.kv_heads, run.count}, run.in_tail ? DType::kF16 : layer_.type},
                    state);
    }
    gpu_.normalize(state, out);
  }

  std::vector<SelectedBlock> select(const PagedChunk& chunk, Queries query, const PartialAttention& state) {
    query.fold = chunk.run(Run::kFar, layer_, nullptr).folding();
    const Matrix scores = bench_.random(kHeads.query_heads, chunk.window_block);
    gpu_.score_blocks(query, {std::span(sketches_).first(chunk.far_pages()), 0}, scores);
    const Matrix log_near = bench_.random(1, kHeads.query_heads);
    gpu_.log_totals(state, log_near);
    return bench_.select(scores.slice_cols(chunk.sink_blocks, scores.cols - chunk.sink_blocks),
                         chunk.samples ? Sampling{log_near, layer_.seed} : Sampling(), kHeads.kv_heads,
                         chunk.far_taken);
  }

  Device& gpu_;
  Workbench bench_;
  Workbench::Pages pages_;
  Matrix queries_ = bench_.random(kRows, kHeads.query_width());
  Matrix keys_ = bench_.random(kRows, kHeads.kv_width());
  Matrix values_ = bench_.random(kRows, kHeads.kv_width());
  PagedLayer layer_;
  std::vector<const std::byte*> sketches_;
  std::vector<SelectedBlock> focus_{{3, 2}, {24, 1}};
  std::vector<PagedChunk> chunks_;
};

// The name of the first that differs, if any does.
std::optional<std::string> first_mismatch(Device& gpu) {
  for (const InstructionCheck& instruction : gpu.check_instructions()) {
    if (!instruction.passed) return instruction.name;
  }
  for (const Check& check : quick_checks()) {
    if (check_error(check, gpu) > 1) return std::string(check.kernel);
  }
  for (const DType type : {DType::kF16, DType::kInt8, DType::kInt4}) {
    if (gpu.paged() != nullptr && !decodes_as_listed(gpu, type)) return "paged_decode";
  }
  return std::nullopt;
}

}  // namespace

bool decodes_as_listed(Device& gpu, DType kv_type) { return DecodeTrial(gpu, kv_type).passes(); }

void vet_kernels(Device& gpu, const Warn& warn) {
  static std::mutex mutex;
  static std::map<std::string, Kernels> vetted;
  const std::scoped_lock lock(mutex);
  const std::string kind = gpu.arithmetic();
  if (const auto known = vetted.find(kind); known != vetted.end()) return gpu.limit_kernels(known->second);
  if (const std::optional<std::string> mismatch = first_mismatch(gpu)) {
    gpu.limit_kernels(Kernels::kPlain);
    if (const std::optional<std::string> plain = first_mismatch(gpu)) {
      throw DeviceError(
          fmt::format("On {}, {} gives wrong results.\nRun 'longreach selftest', or use --device cpu.",
                      gpu.name(), *plain));
    }
    warn(fmt::format(
        "On {}, {} gives wrong results, so slower kernels are used. Please report what 'longreach "
        "selftest' prints.",
        gpu.name(), *mismatch));
  }
  vetted[kind] = gpu.kernels();
}

}  // namespace longreach::kernels
