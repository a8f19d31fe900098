#include "models/checkpoint/files.h"

#include <fmt/core.h>

#include "models/checkpoint/hub_model.h"
#include "models/error.h"
#include "models/printable.h"

namespace longreach::models {
namespace {

namespace fs = std::filesystem;

// An index chooses the names of its shards, and must not lead out of the model's folder.
void check_file_name(const std::string& model, const std::string& file) {
  constexpr std::size_t kMaxBytes = 255;
  bool plain = !file.empty() && !file.starts_with('/') && printable(file, kMaxBytes) == file;
  for (const fs::path& part : fs::path(file)) plain = plain && !part.empty() && part != "." && part != "..";
  if (!plain) {
    throw ModelError(fmt::format("{} refers to \"{}\", which is not the name of a file within the model",
                                 model, printable(file)));
  }
}

void check_folder(const std::string& folder) {
  std::error_code error;
  if (fs::exists(fs::path(folder) / "config.json", error)) return;
  if (error) throw ModelError(fmt::format("cannot read the folder {}: {}", folder, error.message()));
  throw ModelError(
      fmt::format("the folder {} has no config.json.\nGive the folder that holds config.json and the "
                  "safetensors weights.",
                  folder));
}

}  // namespace

ModelFiles::ModelFiles(const std::string& name_or_folder) : name_(name_or_folder) {
  std::error_code error;
  const fs::file_status status = fs::status(name_, error);
  if (fs::is_directory(status)) {
    check_folder(name_);
  } else if (name_.ends_with(".gguf")) {
    throw ModelError(fmt::format(
        "{}: GGUF files are not supported.\nGive the Hugging Face name or folder of the original model.",
        name_));
  } else if (fs::exists(status)) {
    throw ModelError(fmt::format(
        "{} is a file, not a folder.\nGive the folder that holds config.json and the safetensors weights.",
        name_));
  } else if (is_hub_name(name_)) {
    hub_ = std::make_unique<HubModel>(name_, HubSettings::from_environment());
  } else {
    throw ModelError(fmt::format(
        "cannot open the folder \"{}\": {}.\nGive a model's folder, or a Hugging Face name: OWNER/MODEL.",
        printable(name_, 400), error.message()));
  }
}

ModelFiles::ModelFiles(ModelFiles&&) noexcept = default;
ModelFiles& ModelFiles::operator=(ModelFiles&&) noexcept = default;
ModelFiles::~ModelFiles() = default;

std::optional<fs::path> ModelFiles::local(const std::string& file) const {
  check_file_name(name_, file);
  if (hub_) return hub_->cached(file);
  // A broken link counts as present, so that it is reported when it is read and not passed over.
  const fs::path path = fs::path(name_) / file;
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored)) ? std::optional(path) : std::nullopt;
}

bool ModelFiles::is_local(const std::string& file) const { return local(file).has_value(); }

bool ModelFiles::has(const std::string& file, const DownloadProgress& progress) {
  return is_local(file) || (hub_ && hub_->has(file, progress));
}

std::optional<fs::path> ModelFiles::find(const std::string& file, const DownloadProgress& progress) {
  if (auto path = local(file)) return path;
  return hub_ ? hub_->fetch(file, Need::kOptional, progress) : std::nullopt;
}

fs::path ModelFiles::require(const std::string& file, const DownloadProgress& progress) {
  std::optional<fs::path> path = local(file);
  if (!path && hub_) path = hub_->fetch(file, Need::kRequired, progress);
  if (!path) {
    throw ModelError(
        fmt::format("{} has no {}.\n{}", name_, file,
                    hub_ ? "Choose a model that has one." : "Copy it there from the original model."));
  }
  return *path;
}

}  // namespace longreach::models
