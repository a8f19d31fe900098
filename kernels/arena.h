#pragma once

#include <cstdint>

#include "kernels/device.h"

namespace longreach::kernels {

// Cuts one allocation into parts. Run a layout once on an arena without memory, which only counts, and again
// on one of that size: what is planned and what is allocated then cannot differ.
class Arena {
 public:
  static constexpr std::int64_t kAlignment = 256;

  Arena() = default;
  Arena(Device& device, std::int64_t size) : buffer_(device.allocate(size)), data_(buffer_.data()) {}
  // Over memory that it does not own.
  explicit Arena(std::byte* data) : data_(data) {}

  std::byte* start() const { return data_; }
  std::int64_t used() const { return used_; }

  // Null, if the arena only counts.
  std::byte* take(std::int64_t size) {
    std::byte* part = data_ == nullptr ? nullptr : data_ + used_;
    used_ += round_up(size, kAlignment);
    return part;
  }

  template <class T = float>
  MatrixView<T> matrix(std::int64_t rows, std::int64_t cols) {
    return {reinterpret_cast<T*>(take(rows * cols * std::int64_t{sizeof(T)})), rows, cols};
  }

  // With a gap after each row, since rows that lie a multiple of 4 KiB apart would share one set of the
  // cache.
  Matrix skewed_matrix(std::int64_t rows, std::int64_t cols) {
    constexpr std::int64_t kSkew = 16;
    return matrix(rows, cols + kSkew).slice_cols(0, cols);
  }

 private:
  Buffer buffer_;
  std::byte* data_ = nullptr;
  std::int64_t used_ = 0;
};

}  // namespace longreach::kernels
