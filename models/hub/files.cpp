#include "models/hub/files.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "models/error.h"
#include "models/hub/cache.h"
#include "models/hub/client.h"
#include "models/hub/gguf_names.h"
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

constexpr const char* kConfigFile = "config.json";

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

// Passes the progress of one file on, no more often than a person can read it.
class Reporter {
 public:
  Reporter(const DownloadProgress& progress, std::string_view file, std::int64_t total)
      : progress_(progress), file_(file), total_(total) {}

  void report(std::int64_t done) {
    last_ = Clock::now();
    progress_.report(file_, done, total_);
  }
  void tick(std::int64_t done) {
    if (Clock::now() - last_ >= 2 * kTickInterval) report(done);
  }

 private:
  using Clock = std::chrono::steady_clock;

  const DownloadProgress& progress_;
  std::string_view file_;
  std::int64_t total_;
  Clock::time_point last_ = Clock::now();
};

enum class Need { kOptional, kRequired };

}  // namespace

// One commit of a model on the hub: the cached one if there is one, and else the head of main when the first
// file is wanted. It decides when to ask the hub, and serves one thread at a time.
class HubModel {
 public:
  HubModel(const std::string& name, const HubSettings& settings);

  std::optional<fs::path> cached(const std::string& file) const;
  bool has(const std::string& file, const DownloadProgress& progress);
  // Downloads a file into the cache; nullopt if the model has none.
  std::optional<fs::path> fetch(const std::string& file, Need need, const DownloadProgress& progress);

 private:
  // What this object has seen of the hub so far.
  enum class Contact { kNone, kAnswered, kFailed };

  void choose_commit(const DownloadProgress& progress);
  std::optional<RemoteFile> look_up(const std::string& file, Need need, const DownloadProgress& progress);
  fs::path store(const std::string& file, const RemoteFile& remote, const DownloadProgress& progress);

  std::string name_;
  HubCache cache_;
  HubClient client_;
  std::string commit_;  // Empty until it is chosen.
  Contact contact_ = Contact::kNone;
};

HubModel::HubModel(const std::string& name, const HubSettings& settings)
    : name_(name), cache_(settings.cache, name), client_(name, settings) {
  if (const auto commit = cache_.main_commit(); commit && cache_.find(*commit, kConfigFile))
    commit_ = *commit;
}

std::optional<fs::path> HubModel::cached(const std::string& file) const {
  return commit_.empty() ? std::nullopt : cache_.find(commit_, file);
}

bool HubModel::has(const std::string& file, const DownloadProgress& progress) {
  choose_commit(progress);
  return cached(file) || look_up(file, Need::kRequired, progress);
}

std::optional<fs::path> HubModel::fetch(const std::string& file, Need need,
                                        const DownloadProgress& progress) {
  choose_commit(progress);
  if (auto path = cached(file)) return path;
  const std::optional<RemoteFile> remote = look_up(file, need, progress);
  if (!remote) return std::nullopt;
  return store(file, *remote, progress);
}

void HubModel::choose_commit(const DownloadProgress& progress) {
  if (!commit_.empty()) return;
  Reporter reporter(progress, kConfigFile, 0);
  const auto config =
      client_.look_up("main", kConfigFile, kPatient, {[&] { reporter.tick(0); }, progress.note});
  if (!config) {
    throw ModelError(fmt::format(
        "{} has no config.json.\nIf it holds GGUF files or an adapter, give the name of the original model.",
        name_));
  }
  contact_ = Contact::kAnswered;
  // In this order, the branch never names a snapshot that does not exist.
  store(kConfigFile, *config, progress);
  cache_.set_main_commit(config->commit);
  commit_ = config->commit;
}

std::optional<RemoteFile> HubModel::look_up(const std::string& file, Need need,
                                            const DownloadProgress& progress) {
  if (cache_.is_absent(commit_, file)) return std::nullopt;
  // A cached model does without an optional file that cannot be asked about. But once the hub has answered,
  // a failure is an error: in the middle of a download, to guess would lose a template or a stop token.
  const bool may_guess = need == Need::kOptional && contact_ != Contact::kAnswered;
  if (may_guess && contact_ == Contact::kFailed) return std::nullopt;

  Reporter reporter(progress, file, 0);
  std::optional<RemoteFile> remote;
  try {
    remote = client_.look_up(commit_, file, may_guess ? kHasty : kPatient,
                             {[&] { reporter.tick(0); }, progress.note});
  } catch (const HubError&) {
    if (!may_guess) throw;
    contact_ = Contact::kFailed;
    return std::nullopt;
  }
  contact_ = Contact::kAnswered;
  if (!remote) {
    cache_.mark_absent(commit_, file);
  } else if (remote->commit != commit_) {
    throw ModelError(fmt::format(
        "the hub offers {} from commit {:.8}, but the other files are from {:.8}.\nDelete {} and run again.",
        file, remote->commit, commit_, cache_.folder().string()));
  }
  return remote;
}

fs::path HubModel::store(const std::string& file, const RemoteFile& remote,
                         const DownloadProgress& progress) {
  const Blob& blob = remote.blob;
  Reporter reporter(progress, file, blob.size);
  const Tick waiting = [&] { reporter.tick(0); };
  const Descriptor lock = cache_.lock_blob(blob.etag, waiting);
  if (auto path = cache_.find(remote.commit, file)) return *path;  // Another process was first.

  // A blob that is there already is checked, since a user who deletes a damaged file deletes only the link.
  if (!blob.matches(cache_.blob(blob.etag), waiting)) {
    PartialBlob partial(cache_.blob(blob.etag), blob);
    reporter.report(partial.size());
    client_.download(file, remote, partial, {[&] { reporter.tick(partial.size()); }, progress.note});
  }
  fs::path path = cache_.link(remote.commit, file, blob.etag);
  reporter.report(blob.size);
  return path;
}

ModelFiles::ModelFiles(const std::string& name_or_folder) : name_(name_or_folder) {
  std::error_code error;
  const fs::file_status status = fs::status(name_, error);
  if (fs::is_directory(status)) {
    folder_ = name_;
    gguf_ = gguf_of_folder(name_);
  } else if (fs::is_regular_file(status) && (is_gguf_name(name_) || starts_as_gguf(name_))) {
    folder_ = fs::path(name_).parent_path();
    gguf_ = gguf_part_names(fs::path(name_).filename()).front();
  } else if (is_gguf_name(name_) && !fs::exists(status)) {
    throw ModelError(
        fmt::format("cannot open the file \"{}\": {}.\nGive a GGUF file's path, or OWNER/MODEL:TAG for one "
                    "on Hugging Face.",
                    printable(name_, 400), error.message()));
  } else if (fs::exists(status)) {
    throw ModelError(
        fmt::format("{} is a file, not a folder.\nGive the folder that holds config.json and the safetensors "
                    "weights, or a GGUF file.",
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

const std::optional<std::string>& ModelFiles::gguf(const DownloadProgress&) { return gguf_; }

bool ModelFiles::may_have(const std::string& file) const {
  return !gguf_ || std::ranges::binary_search(gguf_part_names(*gguf_), file);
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
  return is_local(file) || (hub_ && hub_->has(file, progress));
}

std::optional<fs::path> ModelFiles::find(const std::string& file, const DownloadProgress& progress) {
  if (auto path = local(file)) return path;
  return hub_ ? hub_->fetch(file, Need::kOptional, progress) : std::nullopt;
}

fs::path ModelFiles::require(const std::string& file, const DownloadProgress& progress) {
  std::optional<fs::path> path = local(file);
  if (!path && hub_) path = hub_->fetch(file, Need::kRequired, progress);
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
