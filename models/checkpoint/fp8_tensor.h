#pragma once

#include <span>
#include <string>
#include <vector>

#include "models/checkpoint/safetensors.h"

namespace longreach::models {

// A matrix in FP8's E4M3, or a stack of such. Each has a scale for all of it, for each row, or for each
// square block. The files must outlive it.
class Fp8Tensor {
 public:
  static bool holds(const TensorFiles& files, const std::string& name);

  // Throws ModelError unless it and its scales have the right shapes.
  Fp8Tensor(const TensorFiles& files, const std::string& name, std::span<const std::int64_t> shape,
            std::int64_t block_side);

  // Whole rows, which count on from one matrix of a stack to the next.
  void read(std::int64_t first_row, std::span<float> values);

 private:
  const TensorFiles& files_;
  const TensorInfo& codes_;
  const TensorInfo* scales_ = nullptr;
  std::int64_t rows_;
  std::int64_t cols_;
  std::int64_t block_rows_;
  std::int64_t block_cols_;
};

}  // namespace longreach::models
