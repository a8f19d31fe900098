#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace longreach::models {

// Both are called on the caller's thread. They may throw to cancel: the exception passes through, and the
// partial file is kept for a resume.
struct DownloadProgress {
  // A few times a second while a file is awaited, even on a stalled connection; `total` is 0 until the hub
  // has told the size.
  std::function<void(std::string_view file, std::int64_t done, std::int64_t total)> report =
      [](std::string_view, std::int64_t, std::int64_t) {};
  // Before a wait that the hub asks for.
  std::function<void(std::string_view message)> note = [](std::string_view) {};
};

class HubModel;

// The files of one model: a folder, a GGUF file, or else one commit of a Hugging Face repository, kept in the
// standard hub cache. An object serves one thread at a time, but any number of processes may share the cache.
// Every failure is a ModelError.
class ModelFiles {
 public:
  // Reads the HF_* environment variables, and does not touch the network.
  explicit ModelFiles(const std::string& name_or_folder);
  ModelFiles(ModelFiles&&) noexcept;
  ModelFiles& operator=(ModelFiles&&) noexcept;
  ~ModelFiles();

  const std::string& name() const { return name_; }

  // The name of the model's GGUF file, or of its first part, for require(); nothing for an ordinary
  // checkpoint. It may ask the hub. From then on a GGUF model has no files but its parts, whatever lies
  // beside them, and a chat_template.jinja if it was named by its folder.
  const std::optional<std::string>& gguf(const DownloadProgress& progress);

  // The path of an optional file, downloaded if need be; nullopt if the model has none. So that a cached
  // model starts without a network, a file that the hub cannot be asked about counts as absent too.
  std::optional<std::filesystem::path> find(const std::string& file, const DownloadProgress& progress);
  // The path of a file that the model must have, downloaded if need be.
  std::filesystem::path require(const std::string& file, const DownloadProgress& progress);

  // Whether the model has the file, without downloading it. Throws if the hub must be asked and cannot be.
  bool has(const std::string& file, const DownloadProgress& progress);
  // Whether the file is on this machine already.
  bool is_local(const std::string& file) const;

 private:
  bool may_have(const std::string& file) const;
  std::optional<std::filesystem::path> local(const std::string& file) const;

  std::string name_;
  std::filesystem::path folder_;   // Empty for a model on the hub.
  std::unique_ptr<HubModel> hub_;  // Null for a folder.
  std::optional<std::string> gguf_;
  bool knows_format_ = false;
};

}  // namespace longreach::models
