#pragma once

#include <optional>
#include <span>
#include <vector>

#include "models/checkpoint/coded_tensor.h"
#include "models/checkpoint/fp8_tensor.h"
#include "models/layers/tensor_list.h"

namespace longreach::models {

// About the most that is read at a time.
inline constexpr std::int64_t kLoadChunkBytes = 4 << 20;

// Reads one expert's part of an entry, or all of another, in whichever form the checkpoint has it. All that
// it is given must outlive it.
class SliceReader {
 public:
  // They may serve one reader after another.
  struct Buffers {
    std::vector<float> values, stored_values;
    std::vector<kernels::CodeGroup> groups, stored_groups;
    std::vector<kernels::CodeGrid> grids;
  };

  // Throws ModelError unless the checkpoint has it in the right shape.
  SliceReader(const TensorList& list, const TensorList::Entry& entry, std::int64_t expert,
              const TensorFiles& files);

  bool is_packed() const { return packed_.has_value(); }
  // That which holds its values exactly, or else those of its scales.
  kernels::DType exact_type() const;
  // Of one row of the slice: as read() gives it at most, and about as the checkpoint has it.
  std::int64_t row_bytes() const { return slice_.cols.count * (is_direct() ? size_of(tensor_->type) : 4); }
  std::int64_t stored_row_bytes() const;

  // `rows` are counted within the slice. Returns them upright, and the bytes that stand for them.
  std::pair<kernels::StoredRows, std::span<const std::byte>> read(Slice rows, Buffers& buffers);

 private:
  // Whether it is read just as it lies.
  bool is_direct() const {
    return tensor_ != nullptr && !slice_.transposed && !slice_.row_order && !slice_.col_order;
  }
  // Of the stored matrix, once it is upright.
  std::int64_t stored_cols() const {
    return slice_.transposed ? elements_ / slice_.row_size : slice_.row_size;
  }
  std::int64_t stored_col(std::int64_t col) const;
  // Calls read(stored rows) for runs of them, and then take(its place in that run, its place among `rows`).
  template <class Read, class Take>
  void for_each_row(Slice rows, const Read& read, const Take& take) const;
  void read_values(Slice stored, Buffers& buffers);
  void read_groups(Slice stored, Buffers& buffers);

  const TensorList::Entry& entry_;
  const TensorSlice& slice_;
  const TensorFiles& files_;
  std::int64_t elements_ = 1;  // Of one expert's matrix.
  std::int64_t first_element_ = 0;
  // One of these four is set.
  const TensorInfo* tensor_ = nullptr;
  std::optional<PackedMatrix> packed_;
  std::optional<CodedTensor> coded_;
  std::optional<Fp8Tensor> fp8_;
  std::vector<kernels::CodeGrid> stored_grids_;  // Of the packed rows that were last read.
};

}  // namespace longreach::models
