#include "models/layers/loader.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "kernels/half.h"
#include "kernels/weight_codes.h"
#include "models/error.h"

namespace longreach::models {
namespace {

using kernels::DType;
using kernels::kGroupInputs;

constexpr std::int64_t kChunkBytes = 4 << 20;
constexpr std::int64_t kChunkElements = 512 << 10;

// The checkpoint's tensor for an entry: a plain one, or an AWQ or GPTQ matrix, which reads as float32.
class SliceReader {
 public:
  // Throws ModelError unless the checkpoint has it in the right shape.
  SliceReader(const TensorList& list, const TensorList::Entry& entry, const TensorFiles& files)
      : slice_(entry.slice), files_(files) {
    if (list.quantization && entry.matrix &&
        (entry.has_own_codes || PackedMatrix::holds(files, slice_.name))) {
      packed_.emplace(files, *list.quantization, slice_.name, slice_.shape.front(), slice_.row_size);
      packed_->stop_at(slice_.rows.end());
    } else {
      tensor_ = &files.require(slice_.name, slice_.shape);
    }
  }

  bool is_packed() const { return packed_.has_value(); }
  DType type() const { return packed_ ? DType::kF32 : tensor_->type; }
  DType exact_type() const { return packed_ ? packed_->scale_type() : tensor_->type; }
  std::int64_t row_bytes() const { return slice_.cols.count * size_of(type()); }
  std::int64_t stored_row_bytes() const { return packed_ ? packed_->stored_row_bytes() : row_bytes(); }

  // Reads `rows`, counted within the slice, into `buffer`. Those of a transposed slice come as [column][row].
  // `grids` has room for the grids of their groups, or is empty.
  std::span<const std::byte> read(Slice rows, std::vector<float>& buffer,
                                  std::span<kernels::CodeGrid> grids) {
    const Slice cols = slice_.cols;
    const std::int64_t first = slice_.rows.first + rows.first;
    const std::int64_t size = rows.count * row_bytes();
    buffer.resize(std::max(buffer.size(), size / sizeof(float) + 1));
    const auto bytes = std::as_writable_bytes(std::span(buffer)).first(size);
    if (packed_) {
      unpack({first, rows.count}, buffer, grids);
    } else if (slice_.transposed) {
      files_.read_rows(*tensor_, cols.first * slice_.row_size + first, slice_.row_size, rows.count, bytes);
    } else {
      files_.read_rows(*tensor_, first * slice_.row_size + cols.first, slice_.row_size, cols.count, bytes);
    }
    return bytes;
  }

 private:
  void unpack(Slice rows, std::span<float> values, std::span<kernels::CodeGrid> grids) {
    const Slice cols = slice_.cols;
    const std::int64_t row_grids = std::ssize(grids) / rows.count;
    std::vector<float> row(slice_.row_size);
    std::vector<kernels::CodeGrid> all(row_grids > 0 ? kernels::ceil_div(slice_.row_size, kGroupInputs) : 0);
    for (std::int64_t i = 0; i < rows.count; ++i) {
      packed_->read_row(rows.first + i, row, all);
      std::copy_n(&row[cols.first], cols.count, &values[i * cols.count]);
      if (row_grids > 0) std::copy_n(&all[cols.first / kGroupInputs], row_grids, &grids[i * row_grids]);
    }
  }

  const TensorSlice& slice_;
  const TensorFiles& files_;
  const TensorInfo* tensor_ = nullptr;
  std::optional<PackedMatrix> packed_;
};

bool is_zeros(const TensorFiles& files, const std::string& name, std::int64_t count) {
  const TensorInfo& tensor = files.require(name, std::vector{count});
  std::vector<std::byte> bytes(tensor.bytes);
  files.read(tensor, 0, bytes);
  return std::ranges::count(bytes, std::byte{}) == tensor.bytes;
}

// A chunk never ends within a head that is padded.
std::int64_t chunk_rows(const TensorList& list, const TensorSlice& slice, std::int64_t row_bytes) {
  const Padding& padding = slice.row_padding;
  if (list.chunks == TensorList::Chunks::kByElements)
    return kernels::round_up(kernels::ceil_div(kChunkElements, slice.cols.count), padding.stored);
  return kernels::round_up(std::max<std::int64_t>(kChunkBytes / row_bytes, 1),
                           padding.pads() ? padding.stored : 1);
}

// The rows in float32, upright, scaled and padded.
std::vector<float> arrange(const TensorSlice& slice, const kernels::StoredRows& rows) {
  const std::int64_t cols = slice.cols.count;
  const std::int64_t stride = slice.col_padding.of(cols);
  std::vector<float> values(slice.row_padding.of(rows.count) * stride);
  for (std::int64_t row = 0; row < rows.count; ++row) {
    float* to = &values[slice.row_padding.of(row) * stride];
    for (std::int64_t col = 0; col < cols; ++col) {
      const std::int64_t from = slice.transposed ? col * rows.count + row : row * cols + col;
      to[slice.col_padding.of(col)] = kernels::load_element(rows.type, rows.data, from) * slice.scale;
    }
  }
  return values;
}

// `rows` are counted within the slice.
void upload_rows(const TensorList::Entry& entry, kernels::StoredRows rows, kernels::Device& device) {
  const TensorSlice& slice = entry.slice;
  std::vector<float> values;
  if (!entry.matrix || slice.transposed || slice.row_padding.pads() || slice.col_padding.pads()) {
    values = arrange(slice, rows);
    rows = {DType::kF32, slice.row_padding.of(rows.first), slice.row_padding.of(rows.count),
            std::as_bytes(std::span(values)).data()};
  }
  rows.first += entry.first_row;
  if (entry.matrix) return device.pack(rows, *entry.matrix);
  copy_now(device, entry.values + rows.first * slice.col_padding.of(slice.cols.count), values.data(),
           values.size() * sizeof(float));
}

}  // namespace

DType check_tensors(const TensorList& list, const TensorFiles& files) {
  std::set<std::string_view> listed;
  for (const TensorList::Entry& entry : list.entries) listed.insert(entry.slice.name);
  std::optional<DType> common;
  for (const TensorList::Entry& entry : list.entries) {
    const SliceReader reader(list, entry, files);
    const std::string& name = entry.slice.name;
    const std::string bias = name.substr(0, name.rfind('.')) + ".bias";
    // GPTQ's tools give every matrix a bias, which is zeros if the model has none.
    if (files.contains(bias) && !listed.contains(bias) &&
        !(reader.is_packed() && is_zeros(files, bias, entry.slice.shape.front()))) {
      throw ModelError(
          fmt::format("The checkpoint has {}, but its config.json describes a model without it.\n"
                      "Check that the two belong together.",
                      bias));
    }
    const DType type = reader.exact_type();
    if (entry.matrix) common = common.value_or(type) == type ? type : DType::kF32;
  }
  return common.value_or(DType::kF32);
}

void load_tensors(const TensorList& list, const TensorFiles& files, kernels::Device& device,
                  const std::function<void(const Loaded&)>& report) {
  std::int64_t total = 0;
  for (const TensorList::Entry& entry : list.entries)
    total += entry.slice.rows.count * SliceReader(list, entry, files).stored_row_bytes();

  std::int64_t done = 0;
  std::vector<float> buffer;
  buffer.reserve(kChunkBytes / sizeof(float) + 1);
  std::vector<kernels::CodeGrid> grids;
  for (const TensorList::Entry& entry : list.entries) {
    const TensorSlice& slice = entry.slice;
    if (slice.rows.count == 0 || slice.cols.count == 0) continue;
    SliceReader reader(list, entry, files);
    const bool keeps_codes = entry.matrix && entry.matrix->type == DType::kInt4 && !entry.matrix->rotated;
    const std::int64_t step = chunk_rows(list, slice, reader.row_bytes());
    for (std::int64_t first = 0; first < slice.rows.count; first += step) {
      const std::int64_t count = std::min(step, slice.rows.count - first);
      grids.resize(keeps_codes ? count * group_count(*entry.matrix) : 0);
      const std::span<const std::byte> bytes = reader.read({first, count}, buffer, grids);
      upload_rows(entry, {reader.type(), first, count, bytes.data(), grids.data()}, device);
      report({reader.type(), bytes, done += count * reader.stored_row_bytes(), total});
    }
    if (slice.scale != 1) report({DType::kF32, std::as_bytes(std::span(&slice.scale, 1)), done, total});
  }

  for (const kernels::Weights& matrix : list.with_zero_row) {
    const std::vector<float> zeros(matrix.inputs);
    device.pack({DType::kF32, matrix.outputs - 1, 1, std::as_bytes(std::span(zeros)).data()}, matrix);
  }
}

// Beside a chunk are its grids, its float32 form, or its codes on the way to a GPU.
std::int64_t load_buffer_bytes(const std::optional<Quantization>& quantization) {
  return 2 * kChunkBytes + (quantization ? PackedMatrix::kSlabBytes : 0);
}

}  // namespace longreach::models
