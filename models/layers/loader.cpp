#include "models/layers/loader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/half.h"
#include "models/error.h"
#include "models/layers/slice_reader.h"

namespace longreach::models {
namespace {

using kernels::DType;

constexpr std::int64_t kChunkElements = 512 << 10;

std::int64_t copies_of(const TensorSlice& slice) { return std::max<std::int64_t>(slice.experts, 1); }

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
  return kernels::round_up(std::max<std::int64_t>(kLoadChunkBytes / row_bytes, 1),
                           padding.pads() ? padding.stored : 1);
}

// The rows in float32, scaled and padded.
std::vector<float> arrange(const TensorSlice& slice, const kernels::StoredRows& rows) {
  const std::int64_t cols = slice.cols.count;
  const std::int64_t stride = slice.col_padding.of(cols);
  std::vector<float> values(slice.row_padding.of(rows.count) * stride);
  for (std::int64_t row = 0; row < rows.count; ++row) {
    float* to = &values[slice.row_padding.of(row) * stride];
    for (std::int64_t col = 0; col < cols; ++col) {
      const float stored = kernels::load_element(rows.type, rows.data, row * cols + col);
      to[slice.col_padding.of(col)] =
          slice.as_logarithm ? std::log(-stored) : (stored + slice.offset) * slice.scale;
    }
  }
  return values;
}

// `rows` are counted within the slice.
void upload_rows(const TensorList::Entry& entry, std::int64_t expert, kernels::StoredRows rows,
                 kernels::Device& device) {
  const TensorSlice& slice = entry.slice;
  std::vector<float> values;
  if (!entry.matrix || slice.row_padding.pads() || slice.col_padding.pads()) {
    values = arrange(slice, rows);
    rows = {DType::kF32, slice.row_padding.of(rows.first), slice.row_padding.of(rows.count),
            std::as_bytes(std::span(values)).data()};
  }
  rows.first += entry.first_row;
  if (entry.matrix)
    return device.pack(rows, kernels::ExpertMatrix{*entry.matrix, entry.expert_bytes}.of(expert));
  copy_now(
      device,
      entry.values + expert * entry.expert_bytes / 4 + rows.first * slice.col_padding.of(slice.cols.count),
      values.data(), values.size() * sizeof(float));
}

// The slice is taken apart by a binding, so that a new field stops the build until it is described.
Fingerprint place_of(const TensorList::Entry& entry, const std::byte* start) {
  const auto& [slice, matrix, first_row, values, expert_bytes, has_own_codes] = entry;
  const auto& [name, shape, rows, cols, row_padding, col_padding, row_size, transposed, row_order, col_order,
               offset, scale, as_logarithm, experts] = slice;
  Fingerprint place;
  place.add(name).add(first_row, expert_bytes, has_own_codes, rows.first, rows.count, cols.first, cols.count,
                      row_padding.stored, row_padding.padded, col_padding.stored, col_padding.padded,
                      row_size, transposed, offset, scale, as_logarithm, experts);
  place.add_bytes(std::as_bytes(std::span(shape)));
  for (std::int64_t row = rows.first; row_order && row < rows.end(); ++row) place.add(row_order(row));
  for (std::int64_t col = cols.first; col_order && col < cols.end(); ++col) place.add(col_order(col));
  if (!matrix) return place.add(reinterpret_cast<const std::byte*>(values) - start);
  return place.add(matrix->type, matrix->outputs, matrix->inputs, matrix->rotated, matrix->data - start);
}

// The same tensor of each layer is of one kind, unless their types differ.
std::string kind_of(const TensorList::Entry& entry, const TensorFiles& files) {
  std::string name = entry.slice.name;
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return fmt::format("{} {} {}", name, files.type_of(entry.slice.name_of(0)),
                     entry.matrix ? static_cast<int>(entry.matrix->type) : -1);
}

// Loads the first rows of an entry into memory of their own.
void report_sample(const TensorList& list, TensorList::Entry entry, const TensorFiles& files,
                   kernels::Device& device, const std::function<void(std::span<const std::byte>)>& report) {
  constexpr std::int64_t kSampleRows = 80;  // More than a panel of any device.
  const TensorSlice& slice = entry.slice;
  SliceReader reader(list, entry, 0, files);
  const std::int64_t step = chunk_rows(list, slice, reader.row_bytes());
  SliceReader::Buffers buffers;
  const auto [rows, bytes] = reader.read({0, std::min({kSampleRows, step, slice.rows.count})}, buffers);
  report(Fingerprint().add(step, rows.type).bytes());
  report(bytes);
  if (!entry.matrix) {
    const std::vector<float> values = arrange(slice, rows);
    return report(std::as_bytes(std::span(values)));
  }
  entry.first_row = 0;
  entry.matrix->outputs = slice.row_padding.of(rows.count);
  const kernels::Buffer packed = device.allocate(device.packed_bytes(*entry.matrix));
  entry.matrix->data = packed.data();
  upload_rows(entry, 0, rows, device);
  report(packed.bytes());
}

}  // namespace

DType check_tensors(const TensorList& list, const TensorFiles& files) {
  std::set<std::string_view> listed;
  for (const TensorList::Entry& entry : list.entries) listed.insert(entry.slice.name);
  std::optional<DType> common;
  for (const TensorList::Entry& entry : list.entries) {
    const SliceReader reader(list, entry, 0, files);
    for (std::int64_t expert = 1; expert < entry.slice.experts; ++expert)
      std::ignore = SliceReader(list, entry, expert, files);
    const std::string name = entry.slice.name_of(0);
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
    total += copies_of(entry.slice) * entry.slice.rows.count *
             SliceReader(list, entry, 0, files).stored_row_bytes();

  std::int64_t done = 0;
  SliceReader::Buffers buffers;
  buffers.values.reserve(kLoadChunkBytes / sizeof(float) + 1);
  for (const TensorList::Entry& entry : list.entries) {
    const TensorSlice& slice = entry.slice;
    if (slice.rows.count == 0 || slice.cols.count == 0) continue;
    for (std::int64_t expert = 0; expert < copies_of(slice); ++expert) {
      SliceReader reader(list, entry, expert, files);
      const std::int64_t step = chunk_rows(list, slice, reader.row_bytes());
      for (std::int64_t first = 0; first < slice.rows.count; first += step) {
        const auto [rows, bytes] = reader.read({first, std::min(step, slice.rows.count - first)}, buffers);
        upload_rows(entry, expert, rows, device);
        report({rows.type, bytes, done += rows.count * reader.stored_row_bytes(), total});
      }
    }
    if (slice.offset != 0) report({DType::kF32, std::as_bytes(std::span(&slice.offset, 1)), done, total});
    if (slice.scale != 1) report({DType::kF32, std::as_bytes(std::span(&slice.scale, 1)), done, total});
  }

  for (const kernels::Weights& matrix : list.with_zero_row) {
    const std::vector<float> zeros(matrix.inputs);
    const std::vector<kernels::CodeGroup> groups(matrix.inputs / kernels::kCodeGroupInputs);
    device.pack(
        {DType::kF32, matrix.outputs - 1, 1, std::as_bytes(std::span(zeros)).data(), nullptr, groups.data()},
        matrix);
  }
}

void describe_loading(const TensorList& list, const TensorFiles& files, kernels::Device& device,
                      const std::byte* start, const std::function<void(std::span<const std::byte>)>& report) {
  std::set<std::string> kinds;
  for (const TensorList::Entry& entry : list.entries) {
    report(place_of(entry, start).bytes());
    if (entry.slice.rows.count > 0 && entry.slice.cols.count > 0 &&
        kinds.insert(kind_of(entry, files)).second)
      report_sample(list, entry, files, device, report);
  }
}

// Beside a chunk are its stored rows, its float32 form, or its codes on the way to a GPU.
std::int64_t load_buffer_bytes(const std::optional<Quantization>& quantization) {
  return 2 * kLoadChunkBytes + (quantization ? PackedMatrix::kSlabBytes : 0);
}

}  // namespace longreach::models
