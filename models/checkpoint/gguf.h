#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/hub/files.h"

namespace longreach::models {

struct GgufTensor {
  std::string name;
  std::string type;                 // ggml's name, such as "F32" or "Q4_K"; "type 99" if it is unknown.
  std::vector<std::int64_t> shape;  // Outermost first, as in PyTorch.
  std::int64_t offset = 0;          // From the start of the file.
  std::int64_t bytes = 0;           // 0 for an unknown type.
};

// The header of one little-endian GGUF file of version 2 or 3. It is immutable and keeps no file open, so any
// number of threads may use it. Every failure is a ModelError that names the file.
class GgufFile {
 public:
  // Checks the whole header, and that the tensors are aligned, apart, and within the file.
  explicit GgufFile(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  // A flat object by GGUF's keys, without the arrays below. Its strings are valid UTF-8, and as in parsed
  // JSON, an integer is unsigned unless it is negative.
  const nlohmann::json& metadata() const { return *metadata_; }
  // In the header's order.
  std::span<const GgufTensor> tensors() const { return tensors_; }

  // The arrays of a vocabulary, tokenizer.ggml.{tokens, merges, scores, token_type, precompiled_charsmap},
  // stay in the file until they are read. One that is absent is empty.
  std::int64_t array_size(std::string_view key) const;
  // Each string lives until `visit` returns.
  void read_strings(std::string_view key, const std::function<void(std::string_view)>& visit) const;
  std::vector<double> read_numbers(std::string_view key) const;

 private:
  class Reader;
  struct Array {
    std::uint32_t type;
    std::int64_t size, offset;
  };

  void read_metadata(Reader& reader, std::int64_t count);
  void read_tensors(Reader& reader, std::int64_t count);

  std::filesystem::path path_;
  std::shared_ptr<const nlohmann::json> metadata_;
  std::map<std::string, Array, std::less<>> arrays_;
  std::vector<GgufTensor> tensors_;
};

// All the parts of a GGUF model, in order, downloaded if need be. The first has the metadata. Throws
// ModelError if they do not belong together, or hold no language model. files.gguf() must name a file.
std::vector<GgufFile> open_gguf_parts(ModelFiles& files, const DownloadProgress& progress);

}  // namespace longreach::models
