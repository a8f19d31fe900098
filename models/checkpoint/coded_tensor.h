#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/code_groups.h"
#include "models/checkpoint/safetensors.h"

namespace longreach::models {

// The grouped type that holds the codes of one of ggml's types, if any does.
std::optional<kernels::DType> grouped_type_of(std::string_view ggml_type);
// Those types, for a message.
std::string grouped_ggml_types();

// A tensor of codes that kernels take as they are: in ggml's blocks, or in gpt-oss's NAME_blocks and
// NAME_scales. The files must outlive it.
class CodedTensor {
 public:
  // Nothing, if the checkpoint has it in no such form. Throws ModelError if its shape is wrong.
  static std::optional<CodedTensor> find(const TensorFiles& files, const std::string& name,
                                         std::vector<std::int64_t> shape);

  kernels::DType type() const { return type_; }
  // Whole rows, from this group of the tensor on.
  void read(std::int64_t first, std::span<kernels::CodeGroup> groups);

 private:
  CodedTensor(const TensorFiles& files, const TensorInfo& blocks, const TensorInfo* scales,
              kernels::DType type)
      : files_(&files), blocks_(&blocks), scales_(scales), type_(type) {}

  void read_mxfp4(std::int64_t first, std::span<kernels::CodeGroup> groups);

  const TensorFiles* files_;
  const TensorInfo* blocks_;
  const TensorInfo* scales_;
  kernels::DType type_;
  std::vector<std::uint8_t> bytes_;
};

}  // namespace longreach::models
