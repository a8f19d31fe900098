#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "models/checkpoint/config_keys.h"
#include "models/checkpoint/safetensors.h"

namespace longreach::models {

// How a quantised checkpoint holds the matrices of its layers.
struct Quantization {
  enum class Method { kAwq, kGptq, kFp8, kMxfp4, kGguf };

  bool is_packed() const { return method == Method::kAwq || method == Method::kGptq; }

  Method method = Method::kAwq;
  int bits = 4;
  std::optional<std::int64_t> group_size;  // Of inputs. By default, a whole row.
  int zero_offset = 0;                     // What is added to each stored zero.
  bool scattered = false;                  // Whether a table says which inputs make up each group.
  // Whether weights of four bits can hold the very same codes.
  bool fits_int4 = false;
  // Of MXFP4 and GGUF: what users call it. Of GGUF: the type of each tensor that has codes.
  std::string name;
  std::shared_ptr<const std::map<std::string, kernels::DType, std::less<>>> types;
};

// Nothing, if the checkpoint is not quantised. Throws ModelError for any kind but AWQ, GPTQ, FP8 and MXFP4.
std::optional<Quantization> read_quantization(const ConfigKeys& config);

// A matrix of an AWQ or GPTQ checkpoint, which reads as rows of floats. The files must outlive it.
//
// Both lie transposed, with several codes to an int32. AWQ packs neighbouring outputs together, and GPTQ
// neighbouring inputs. A weight is (code - zero) * scale, with the zero and scale of its output and group.
class PackedMatrix {
 public:
  // The most that it holds of the checkpoint at a time, for any real model.
  static constexpr std::int64_t kSlabBytes = 8 << 20;

  // Whether the checkpoint has `name`, which ends in ".weight", in this form.
  static bool holds(const TensorFiles& files, const std::string& name);

  // Throws ModelError unless all its tensors have the right types and shapes.
  PackedMatrix(const TensorFiles& files, const Quantization& quantization, const std::string& name,
               std::int64_t outputs, std::int64_t inputs);

  std::int64_t outputs() const { return outputs_; }
  std::int64_t stored_row_bytes() const { return codes_.bytes / outputs_; }
  kernels::DType scale_type() const { return scales_.type; }

  // Fills in one row, and unless `grids` is empty, the grid of each of its groups of
  // kernels::kCodeGroupInputs. Rows should come in rising order. Throws ModelError if the groups are not as
  // the config says.
  void read_row(std::int64_t row, std::span<float> weights, std::span<kernels::CodeGrid> grids);
  // No row from this one on will be read.
  void stop_at(std::int64_t row);

 private:
  void read_groups();
  void read_slab(std::int64_t row);
  // Some columns of a tensor, transposed, each element widened with zeros.
  std::vector<std::uint32_t> read_columns(const TensorInfo& tensor, std::int64_t first,
                                          std::int64_t count) const;
  // The code of an output, in a word that packs outputs.
  std::uint32_t output_code(std::uint32_t word, std::int64_t output) const;

  const TensorFiles& files_;
  Quantization quantization_;
  std::int64_t outputs_;
  std::int64_t inputs_;
  std::int64_t end_;
  std::int64_t word_codes_;
  std::int64_t groups_;
  const TensorInfo& codes_;
  const TensorInfo& zeros_;
  const TensorInfo& scales_;
  const TensorInfo* group_table_ = nullptr;

  std::vector<std::int32_t> group_of_;  // For each input.
  std::int64_t slab_first_ = 0;
  std::int64_t slab_rows_ = 0;
  std::vector<std::uint32_t> slab_codes_, slab_zeros_, slab_scales_;
};

}  // namespace longreach::models
