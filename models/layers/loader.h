#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "models/checkpoint/safetensors.h"
#include "models/layers/tensor_list.h"

namespace longreach::models {

// Throws ModelError if a listed tensor is missing or has the wrong shape, or if the checkpoint has a bias for
// it that is not listed. Returns the one type that holds all the matrices exactly, which for quantised ones
// is the type of their scales.
kernels::DType check_tensors(const TensorList& list, const TensorFiles& files);

// A chunk of the checkpoint that has just been loaded, and the bytes done and in all.
struct Loaded {
  kernels::DType type = kernels::DType::kF32;
  std::span<const std::byte> bytes;
  std::int64_t done = 0;
  std::int64_t total = 0;
};

// Reads a list that was placed on `device`. It reports every byte and every scale in a fixed order,
// so the reports' hash identifies the weights.
void load_tensors(const TensorList& list, const TensorFiles& files, kernels::Device& device,
                  const std::function<void(const Loaded&)>& report);

// Reports bytes whose hash changes with what load_tensors would make of the same files: where each tensor
// goes, counted from `start`, and what this program's code makes of the first rows of each kind. It takes
// milliseconds, and leaves the list's memory alone. The device must share the host's memory.
void describe_loading(const TensorList& list, const TensorFiles& files, kernels::Device& device,
                      const std::byte* start, const std::function<void(std::span<const std::byte>)>& report);

// The host memory that load_tensors uses while it runs.
std::int64_t load_buffer_bytes(const std::optional<Quantization>& quantization);

}  // namespace longreach::models
