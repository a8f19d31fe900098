#include "models/hub/files.h"

#include <fmt/format.h>

#include <algorithm>

#include "models/error.h"
#include "models/hub/gguf_names.h"
#include "models/hub/hub_model.h"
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

// The GGUF model of a folder that has no config.json.
std::optional<std::string> gguf_of_folder(const std::string& folder) {
  std::error_code error;
  if (fs::exists(fs::path(folder) / kConfigFile, error)) return std::nullopt;
  std::vector<std::string> files;
  if (!error) {
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
      files.push_back(entry->path().filename());
  }
  if (error) throw ModelError(fmt::format("cannot read the folder {}: {}", folder, error.message()));
  const std::vector<std::string> models = gguf_models(files);
  if (models.size() == 1) return models.front();
  if (models.empty()) {
    throw ModelError(
        fmt::format("the folder {} has no config.json.\nGive the folder that holds config.json and the "
                    "safetensors weights, or a GGUF file.",
                    folder));
  }
  throw ModelError(fmt::format("the folder {} holds {} GGUF models.\nGive the path of one: {}.", folder,
                               models.size(), printable(fmt::format("{}", fmt::join(models, ", ")), 400)));
}

// Ollama keeps GGUF files under the names of their hashes.
bool starts_as_gguf(const fs::path& path) {
  const InputFile file(path);
  return file.size() >= 4 && file.read(0, 4) == "GGUF";
}

}  // namespace

ModelFiles::ModelFiles(const std::string& name_or_folder) : name_(name_or_folder) {
  std::error_code error;
  const fs::file_status status = fs::status(name_, error);
  const std::optional<HubName> hub_name = HubName::parse(name_);
  if (fs::is_directory(status)) {
    folder_ = name_;
    gguf_ = gguf_of_folder(name_);
  } else if (fs::is_regular_file(status) && (is_gguf_name(name_) || starts_as_gguf(name_))) {
    folder_ = fs::path(name_).parent_path();
    gguf_ = gguf_part_names(fs::path(name_).filename()).front();
  } else if (is_gguf_name(name_) && !fs::exists(status) && (!hub_name || hub_name->tag.empty())) {
    throw ModelError(
        fmt::format("cannot open the file \"{}\": {}.\nGive a GGUF file's path, or OWNER/MODEL:TAG for one "
                    "on Hugging Face.",
                    printable(name_, 400), error.message()));
  } else if (fs::exists(status)) {
    throw ModelError(
        fmt::format("{} is a file, not a folder.\nGive the folder that holds config.json and the safetensors "
                    "weights, or a GGUF file.",
                    name_));
  } else if (hub_name) {
    hub_ = std::make_unique<HubModel>(*hub_name, HubSettings::from_environment());
  } else {
    throw ModelError(fmt::format(
        "cannot open the folder \"{}\": {}.\nGive a model's folder, or a Hugging Face name: OWNER/MODEL.",
        printable(name_, 400), error.message()));
  }
}

ModelFiles::ModelFiles(ModelFiles&&) noexcept = default;
ModelFiles& ModelFiles::operator=(ModelFiles&&) noexcept = default;
ModelFiles::~ModelFiles() = default;

const std::optional<std::string>& ModelFiles::gguf(const DownloadProgress& progress) {
  if (hub_ && !knows_format_) gguf_ = hub_->choose_gguf_file(progress);
  knows_format_ = true;
  return gguf_;
}

bool ModelFiles::may_have(const std::string& file) const {
  if (!gguf_ || (file == "chat_template.jinja" && folder_ == name_)) return true;
  return std::ranges::binary_search(gguf_part_names(*gguf_), file);
}

std::optional<fs::path> ModelFiles::local(const std::string& file) const {
  check_file_name(name_, file);
  if (!may_have(file)) return std::nullopt;
  if (hub_) return hub_->cached(file);
  // A broken link counts as present, so that it is reported when it is read and not passed over.
  const fs::path path = folder_ / file;
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored)) ? std::optional(path) : std::nullopt;
}

bool ModelFiles::is_local(const std::string& file) const { return local(file).has_value(); }

bool ModelFiles::has(const std::string& file, const DownloadProgress& progress) {
  return is_local(file) || (hub_ && may_have(file) && hub_->has(file, progress));
}

std::optional<fs::path> ModelFiles::find(const std::string& file, const DownloadProgress& progress) {
  if (auto path = local(file)) return path;
  return hub_ && may_have(file) ? hub_->fetch(file, HubModel::Need::kOptional, progress) : std::nullopt;
}

fs::path ModelFiles::require(const std::string& file, const DownloadProgress& progress) {
  std::optional<fs::path> path = local(file);
  if (!path && hub_ && may_have(file)) path = hub_->fetch(file, HubModel::Need::kRequired, progress);
  if (!path && gguf_) {
    throw ModelError(
        may_have(file)
            ? fmt::format("the part {} of {} is missing.\nDownload all its parts into one folder.", file,
                          name_)
            : fmt::format(
                  "{} is a GGUF model, and so has no {}.\nGive the Hugging Face name or folder of the "
                  "original model.",
                  name_, file));
  }
  if (!path) {
    throw ModelError(
        fmt::format("{} has no {}.\n{}", name_, file,
                    hub_ ? "Choose a model that has one." : "Copy it there from the original model."));
  }
  return *path;
}

}  // namespace longreach::models
