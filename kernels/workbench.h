#pragma once

#include <cmath>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "kernels/code_groups.h"
#include "kernels/device.h"
#include "kernels/half.h"

namespace longreach::kernels {

// Seeded operands on a device, for checking its kernels. The same calls with the same seed give the same
// values on every device. The workbench owns all the memory that it hands out.
class Workbench {
 public:
  // The keys and values of some pages, and the blocks that a device made of them.
  struct Pages {
    HeadShape heads;
    Rope rope;
    Matrix keys;
    Matrix values;
    std::vector<std::byte*> blocks;
    std::vector<BlockRef> refs;
    DType type = DType::kF16;  // Of the blocks in `refs`.

    BlockLists lists() const {
      return {{refs.data(), heads.kv_heads, std::ssize(refs) / heads.kv_heads}, type};
    }
  };

  Workbench(Device& device, std::uint32_t seed) : device_(device), generator_(seed) {}

  Device& device() const { return device_; }

  std::byte* allocate(std::int64_t size) { return buffers_.emplace_back(device_.allocate(size)).data(); }

  std::vector<float> draw(std::int64_t count) {
    std::normal_distribution<float> normal;
    std::vector<float> values(count);
    for (float& value : values) value = normal(generator_);
    return values;
  }

  Matrix upload(std::span<const float> values, std::int64_t cols) {
    std::byte* data = allocate(std::ssize(values) * 4);
    copy_now(device_, data, values.data(), values.size_bytes());
    return {reinterpret_cast<float*>(data), std::ssize(values) / cols, cols};
  }

  Matrix random(std::int64_t rows, std::int64_t cols) { return upload(draw(rows * cols), cols); }

  template <class T>
  std::vector<T> download(MatrixView<T> matrix) {
    std::vector<T> values(matrix.rows * matrix.cols);
    for (std::int64_t r = 0; r < matrix.rows; ++r) {
      copy_now(device_, &values[r * matrix.cols], matrix.row(r), matrix.cols * sizeof(T));
    }
    return values;
  }

  std::vector<SelectedBlock> select(Matrix scores, const Sampling& sampling, std::int64_t kv_heads,
                                    std::int64_t count) {
    std::byte* data = allocate(kv_heads * count * std::int64_t{sizeof(SelectedBlock)});
    const MatrixView<SelectedBlock> chosen{reinterpret_cast<SelectedBlock*>(data), kv_heads, count};
    device_.select_blocks(scores, sampling, chosen);
    return download(chosen);
  }

  Weights pack(DType type, std::span<const float> values, std::int64_t inputs) {
    return pack_experts(type, values, inputs, 1).first;
  }

  // For a grouped type, the values only give the size of random codes.
  ExpertMatrix pack_experts(DType type, std::span<const float> values, std::int64_t inputs,
                            std::int64_t count) {
    ExpertMatrix all{{type, std::ssize(values) / inputs / count, inputs}};
    all.stride = round_up(device_.packed_bytes(all.first), 256);
    all.first.data = allocate(count > 1 ? count * all.stride : device_.packed_bytes(all.first));
    for (std::int64_t expert = 0; expert < count; ++expert) {
      const std::span<const float> own =
          values.subspan(expert * all.first.outputs * inputs, all.first.outputs * inputs);
      const std::vector<CodeGroup> groups =
          is_grouped(type) ? draw_groups(CodeFormat(type), own) : std::vector<CodeGroup>();
      device_.pack({DType::kF32, 0, all.first.outputs, std::as_bytes(own).data(), nullptr, groups.data()},
                   all.of(expert));
    }
    return all;
  }

  template <class T>
  T* on_device(const std::vector<T>& values) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    std::byte* data = allocate(std::ssize(bytes));
    copy_now(device_, data, bytes.data(), bytes.size());
    return reinterpret_cast<T*>(data);
  }

  // Past the last token, float16 blocks hold NaN, as stale memory may. Quantised pages are filled up.
  Pages pages(const HeadShape& heads, std::int64_t tokens, DType type = DType::kF16) {
    const std::int64_t filled = is_quantized(type) ? round_up(tokens, kPageTokens) : tokens;
    std::vector<double> frequencies(heads.dim / 2);
    for (std::size_t i = 0; i < frequencies.size(); ++i) frequencies[i] = std::pow(1e4, -2.0 * i / heads.dim);
    const std::int64_t count = ceil_div(tokens, kPageTokens);
    const Matrix table = upload(rope_table(frequencies, count + 1), heads.dim);
    Pages made{heads,
               {table.slice_rows(0, kPageTokens), table.slice_rows(kPageTokens, count + 1)},
               random(filled, heads.kv_width()),
               random(filled, heads.kv_width())};
    made.type = type;
    std::vector<const std::byte*> listed;
    const std::vector<std::byte> stale(heads.kv_heads * kPageBlocks * block_bytes(heads.dim),
                                       std::byte{0xFF});
    for (std::int64_t first = 0; first < tokens; first += kPageTokens) {
      std::byte* blocks = made.blocks.emplace_back(allocate(std::ssize(stale)));
      copy_now(device_, blocks, stale.data(), stale.size());
      const std::int64_t rows = std::min(kPageTokens, filled - first);
      device_.store_kv(made.keys.slice_rows(first, rows), made.values.slice_rows(first, rows), heads,
                       made.rope, 0, blocks);
      listed.push_back(is_quantized(type) ? quantize(blocks, heads, type) : blocks);
    }
    for (std::int64_t head = 0; head < heads.kv_heads; ++head) {
      for (std::int64_t block = 0; block * kBlockTokens < tokens; ++block) {
        const std::int64_t offset = block % kPageBlocks * kBlockTokens;
        made.refs.push_back({block_of(listed[block / kPageBlocks], head, offset, heads.dim, type), block});
      }
    }
    return made;
  }

  const std::byte* quantize(const std::byte* blocks, const HeadShape& heads, DType type) {
    std::byte* out = allocate(heads.kv_heads * kPageBlocks * block_bytes(heads.dim, type));
    device_.quantize_blocks(blocks, heads, type, out);
    return out;
  }

  // The estimated logits of all the blocks of `pages`, which must be full.
  Matrix scores(const Pages& pages, const Queries& queries) {
    std::vector<const std::byte*> sketches;
    for (const std::byte* blocks : pages.blocks) {
      std::byte* sketch = allocate(pages.heads.kv_heads * sketch_bytes(pages.heads.dim));
      device_.sketch(blocks, pages.heads, sketch);
      sketches.push_back(sketch);
    }
    const Matrix out =
        random(pages.heads.query_heads * queries.rows.rows, std::ssize(sketches) * kPageBlocks);
    device_.score_blocks(queries, {sketches, 0}, out);
    return out;
  }

  // The attention of `queries` to no keys.
  PartialAttention state(const Queries& queries, const float* sink_logits = nullptr) {
    const auto matrix = [&](std::int64_t cols) {
      return Matrix{reinterpret_cast<float*>(allocate(queries.rows.rows * cols * 4)), queries.rows.rows,
                    cols};
    };
    const PartialAttention made{matrix(queries.heads.query_width()), matrix(queries.heads.query_heads),
                                matrix(queries.heads.query_heads)};
    device_.reset(made, sink_logits);
    return made;
  }

 private:
  std::vector<CodeGroup> draw_groups(const CodeFormat& format, std::span<const float> sizes) {
    std::vector<CodeGroup> groups(sizes.size() / kCodeGroupInputs);
    for (const float* size = sizes.data(); CodeGroup & group : groups) {
      for (std::uint8_t& code : group.codes) code = generator_() % (1U << format.bits);
      for (CodeGrid& grid : group.grids)
        grid = {*size++ / static_cast<float>(format.centre),
                static_cast<float>(generator_() % (8U << format.bits)) / 8};
    }
    return groups;
  }

  Device& device_;
  std::mt19937 generator_;
  std::vector<Buffer> buffers_;
};

}  // namespace longreach::kernels
