#include "models/layers/slice_reader.h"

#include <algorithm>
#include <cmath>

#include "kernels/half.h"
#include "kernels/weight_codes.h"

namespace longreach::models {

using kernels::CodeGroup;
using kernels::DType;
using kernels::kCodeGroupInputs;

SliceReader::SliceReader(const TensorList& list, const TensorList::Entry& entry, std::int64_t expert,
                         const TensorFiles& files)
    : entry_(entry), slice_(entry.slice), files_(files) {
  const std::string name = slice_.name_of(expert);
  std::vector<std::int64_t> shape = slice_.shape;
  for (const std::int64_t extent : shape) elements_ *= extent;
  if (slice_.experts > 0 && name == slice_.name) {
    shape.insert(shape.begin(), slice_.experts);
    first_element_ = expert * elements_;
  }
  const std::optional<Quantization>& quantization = list.quantization;
  if (quantization && entry.matrix && quantization->is_packed() &&
      (entry.has_own_codes || PackedMatrix::holds(files, name))) {
    packed_.emplace(files, *quantization, name, slice_.shape.front(), slice_.row_size);
    if (!slice_.row_order) packed_->stop_at(slice_.rows.end());
  } else if (quantization && entry.matrix && Fp8Tensor::holds(files, name)) {
    fp8_.emplace(files, name, shape, quantization->group_size.value_or(1));
  } else if (!slice_.transposed) {
    coded_ = CodedTensor::find(files, name, shape);
  }
  if (packed_ || fp8_ || coded_) return;
  // Where codes were expected, this names the tensor that is missing.
  tensor_ = &files.require(entry.matrix && is_grouped(entry.matrix->type) ? name + "_blocks" : name, shape);
}

DType SliceReader::exact_type() const {
  if (tensor_ != nullptr) return tensor_->type;
  return packed_                                   ? packed_->scale_type()
         : fp8_ || coded_->type() == DType::kMxfp4 ? DType::kBF16
                                                   : DType::kF32;
}

std::int64_t SliceReader::stored_row_bytes() const {
  if (packed_) return packed_->stored_row_bytes();
  return slice_.cols.count * (coded_ ? bits_of(coded_->type()) : fp8_ ? 8 : bits_of(tensor_->type)) / 8;
}

std::int64_t SliceReader::stored_col(std::int64_t col) const {
  return slice_.col_order ? slice_.col_order(slice_.cols.first + col) : slice_.cols.first + col;
}

template <class Read, class Take>
void SliceReader::for_each_row(Slice rows, const Read& read, const Take& take) const {
  std::vector<std::pair<std::int64_t, std::int64_t>> places;
  places.reserve(rows.count);
  for (std::int64_t i = 0; i < rows.count; ++i) {
    const std::int64_t row = slice_.rows.first + rows.first + i;
    places.emplace_back(slice_.row_order ? slice_.row_order(row) : row, i);
  }
  std::ranges::sort(places);
  const std::int64_t most = kernels::ceil_div(kLoadChunkBytes / 4, stored_cols());
  for (auto first = places.begin(), end = first; first != places.end(); first = end) {
    // A run takes in rows that alternate with others.
    for (++end; end != places.end() && end->first <= end[-1].first + 2 && end->first < first->first + most;)
      ++end;
    read(Slice{first->first, end[-1].first + 1 - first->first});
    for (auto place = first; place != end; ++place) take(place->first - first->first, place->second);
  }
}

void SliceReader::read_values(Slice stored, Buffers& buffers) {
  const std::int64_t cols = stored_cols();
  std::vector<float>& values = buffers.stored_values;
  values.resize(stored.count * cols);
  if (fp8_) return fp8_->read(first_element_ / cols + stored.first, values);
  if (packed_) {
    const std::int64_t grids = kernels::ceil_div(cols, kCodeGroupInputs);
    stored_grids_.resize(stored.count * grids);
    for (std::int64_t i = 0; i < stored.count; ++i)
      packed_->read_row(stored.first + i, std::span(values).subspan(i * cols, cols),
                        std::span(stored_grids_).subspan(i * grids, grids));
  } else if (coded_) {
    read_groups(stored, buffers);
    const kernels::CodeFormat format(coded_->type());
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = buffers.stored_groups[i / kCodeGroupInputs].weight(format, i % kCodeGroupInputs);
  } else {
    const bool turns = slice_.transposed;
    std::vector<std::byte> bytes(values.size() * size_of(tensor_->type));
    files_.read_rows(*tensor_, first_element_ + stored.first * (turns ? 1 : cols), slice_.row_size,
                     turns ? stored.count : cols, bytes);
    kernels::with_float_type(tensor_->type, [&](auto type) {
      for (std::int64_t i = 0; i < stored.count; ++i) {
        for (std::int64_t c = 0; c < cols; ++c)
          values[i * cols + c] =
              kernels::load_element(type, bytes.data(), turns ? c * stored.count + i : i * cols + c);
      }
    });
  }
}

void SliceReader::read_groups(Slice stored, Buffers& buffers) {
  std::vector<CodeGroup>& groups = buffers.stored_groups;
  groups.resize(stored.count * stored_cols() / kCodeGroupInputs);
  if (coded_) return coded_->read((first_element_ + stored.first * stored_cols()) / kCodeGroupInputs, groups);
  read_values(stored, buffers);
  for (std::size_t g = 0; g < groups.size(); ++g) {
    const kernels::CodeGrid grid = stored_grids_[g];
    groups[g].grids.fill(grid);
    for (std::int64_t i = 0; i < kCodeGroupInputs; ++i) {
      const float code = buffers.stored_values[g * kCodeGroupInputs + i] / grid.step + grid.zero;
      groups[g].codes[i] = code > 0 && code < 16 ? static_cast<std::uint8_t>(std::lrint(code)) : 0;
    }
  }
}

std::pair<kernels::StoredRows, std::span<const std::byte>> SliceReader::read(Slice rows, Buffers& buffers) {
  const std::int64_t cols = slice_.cols.count;
  if (entry_.matrix && is_grouped(entry_.matrix->type)) {
    const std::int64_t count = cols / kCodeGroupInputs;
    buffers.groups.resize(rows.count * count);
    for_each_row(
        rows, [&](Slice stored) { read_groups(stored, buffers); },
        [&](std::int64_t from, std::int64_t to) {
          const CodeGroup* row = &buffers.stored_groups[from * stored_cols() / kCodeGroupInputs];
          for (std::int64_t g = 0; g < count; ++g)
            buffers.groups[to * count + g] = row[stored_col(g * kCodeGroupInputs) / kCodeGroupInputs];
        });
    return {{.first = rows.first, .count = rows.count, .groups = buffers.groups.data()},
            std::as_bytes(std::span(buffers.groups))};
  }

  const std::int64_t size = rows.count * row_bytes();
  buffers.values.resize(std::max(buffers.values.size(), size / sizeof(float) + 1));
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(buffers.values)).first(size);
  if (is_direct()) {
    files_.read_rows(*tensor_,
                     first_element_ + (slice_.rows.first + rows.first) * slice_.row_size + slice_.cols.first,
                     slice_.row_size, cols, bytes);
    return {{tensor_->type, rows.first, rows.count, bytes.data()}, bytes};
  }
  const bool keeps_grids = entry_.matrix && entry_.matrix->type == DType::kInt4 && !entry_.matrix->rotated;
  const std::int64_t grids = keeps_grids ? group_count(*entry_.matrix) : 0;
  buffers.grids.resize(rows.count * grids);
  for_each_row(
      rows, [&](Slice stored) { read_values(stored, buffers); },
      [&](std::int64_t from, std::int64_t to) {
        const float* row = &buffers.stored_values[from * stored_cols()];
        float* out = &buffers.values[to * cols];
        if (!slice_.col_order) std::copy_n(row + slice_.cols.first, cols, out);
        for (std::int64_t c = 0; slice_.col_order && c < cols; ++c) out[c] = row[stored_col(c)];
        for (std::int64_t g = 0; g < grids; ++g) {
          buffers.grids[to * grids + g] =
              stored_grids_[from * kernels::ceil_div(stored_cols(), kCodeGroupInputs) +
                            stored_col(g * kernels::kGroupInputs) / kCodeGroupInputs];
        }
      });
  return {{DType::kF32, rows.first, rows.count, bytes.data(), buffers.grids.data()}, bytes};
}

}  // namespace longreach::models
