#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "models/encoder/text_encoder.h"
#include "models/hub/files.h"

namespace longreach::models {

// The files, the config and the tokenizer of a sentence-transformers embedder, or of a cross-encoder that
// reranks. Any number of threads may call its const methods.
class TextModel {
 public:
  // Fetches and checks all the files, but loads no weights. Throws ModelError, also if a download fails.
  TextModel(const std::string& name_or_folder, const DownloadProgress& progress);
  TextModel(TextModel&&) noexcept;
  TextModel& operator=(TextModel&&) noexcept;
  ~TextModel();

  bool reranks() const;
  // The embedding's size, or 1.
  std::int64_t outputs() const;
  // 32 hexadecimal digits for the keys of stored embeddings. They hash the config, the prefixes, the
  // tokenizer and a sample of every tensor, and not the device or the type of the weights.
  const std::string& identity() const;

  const std::string& name() const;
  // The most tokens of an input, which is 512 or fewer.
  std::int64_t length() const;

  // All four are cut to that length. The first two get the model's prefixes.
  EncoderInput query(std::string_view text) const;
  EncoderInput passage(std::string_view text) const;
  EncoderInput plain(std::string_view text) const;
  EncoderInput pair(std::string_view query, std::string_view passage) const;

  // The matrices are of `type`, or else of the device's fastest.
  using Bytes = TextEncoder::Bytes;
  Bytes bytes(const kernels::Footprint& device, std::optional<kernels::DType> type = {}) const;
  // The model and the device must outlive the result. Throws ModelError or DeviceError.
  std::unique_ptr<TextEncoder> load(kernels::Device& device, std::optional<kernels::DType> type = {}) const;

 private:
  struct Impl;
  std::unique_ptr<const Impl> impl_;
};

}  // namespace longreach::models
