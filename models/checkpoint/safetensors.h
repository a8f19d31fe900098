#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/tensor.h"
#include "models/checkpoint/gguf.h"
#include "models/input_file.h"

namespace longreach::models {

struct TensorInfo {
  std::string name;
  kernels::DType type = kernels::DType::kF32;
  std::vector<std::int64_t> shape;
  std::size_t shard = 0;
  std::int64_t offset = 0;  // From the start of the shard's file.
  std::int64_t bytes = 0;
};

// The tensors of a checkpoint: model.safetensors, an index and its shards, or the parts of a GGUF model. It
// keeps the files open, needs the ModelFiles only while it is constructed, and may be read from any number of
// threads.
class TensorFiles {
 public:
  // Checks every header and every file's length, so that a cut-off checkpoint fails before any long work.
  TensorFiles(ModelFiles& files, const DownloadProgress& progress);
  explicit TensorFiles(std::span<const GgufFile> parts);

  // Gives the tensors whose names start with `prefix` another start.
  void rename(std::string_view prefix, std::string_view replacement);

  bool contains(std::string_view name) const { return tensors_.contains(name); }
  // In alphabetical order.
  std::vector<std::string> names() const;

  // A few bytes from the middle of each tensor. They tell a checkpoint from its revisions and its fine-tunes.
  std::string sample() const;
  // InputFile::identity() of all its files.
  std::string identity() const;

  // As its file spells it. Empty if there is no such tensor.
  std::string_view type_of(std::string_view name) const;
  // Of one that is there.
  const std::vector<std::int64_t>& shape_of(std::string_view name) const {
    return tensors_.find(name)->second.info.shape;
  }

  // Throws ModelError unless the tensor is there, is bf16, f16 or f32, and has this shape, but for axes of 1.
  const TensorInfo& require(std::string_view name, std::span<const std::int64_t> shape) const {
    return require_as({}, name, shape);
  }
  // The same for another type, as files spell it. The result's `type` means nothing.
  const TensorInfo& require_as(std::string_view type, std::string_view name,
                               std::span<const std::int64_t> shape) const;

  // Copies a stretch of a tensor's bytes; std::out_of_range if it has no such stretch. The files are never
  // mapped, since mapped pages count against the RAM cap.
  void read(const TensorInfo& tensor, std::int64_t byte_offset, std::span<std::byte> out) const;
  // Fills `out` with runs of `cols` elements that lie `stride` apart, from element `first` on.
  void read_rows(const TensorInfo& tensor, std::int64_t first, std::int64_t stride, std::int64_t cols,
                 std::span<std::byte> out) const;

 private:
  struct Entry {
    TensorInfo info;
    // As the file spells it. Any is accepted until it is required: checkpoints carry buffers that nothing
    // uses.
    std::string type;
  };

  void add_gguf(std::span<const GgufFile> parts);
  void add_shards(ModelFiles& files, const DownloadProgress& progress);
  std::vector<Entry> open_shard(const std::filesystem::path& path);

  std::vector<InputFile> shards_;
  std::map<std::string, Entry, std::less<>> tensors_;
};

}  // namespace longreach::models
