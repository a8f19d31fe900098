#include "models/hub/hub_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "models/hub/gguf_names.h"
#include "models/printable.h"

namespace longreach::models {
namespace {

namespace fs = std::filesystem;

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

// Many GGUF repositories have a config.json too, but no safetensors.
bool is_ordinary_checkpoint(std::span<const std::string> files) {
  const auto holds_weights = [](const std::string& file) { return file.ends_with(".safetensors"); };
  return std::ranges::count(files, kConfigFile) > 0 &&
         (gguf_models(files).empty() || std::ranges::any_of(files, holds_weights));
}

}  // namespace

HubModel::HubModel(const HubName& name, const HubSettings& settings)
    : name_(name), cache_(settings.cache, name.model), client_(name, settings) {
  const std::optional<std::string> commit = cache_.commit_of(name.revision);
  if (commit && (cache_.find(*commit, kConfigFile) || !gguf_models(cache_.cached_files(*commit)).empty()))
    commit_ = *commit;
}

std::optional<std::string> HubModel::choose_gguf_file(const DownloadProgress& progress) {
  const std::string& tag = name_.tag;
  std::optional<std::vector<std::string>> files;
  if (!commit_.empty()) files = cache_.listing(commit_);
  if (!commit_.empty() && !files) {
    // Another program has filled the cache, and what is there may be enough.
    const std::vector<std::string> here = cache_.cached_files(commit_);
    if (choose_gguf(gguf_models(here), tag)) files = here;
  }
  // Only a likely GGUF repository is listed, since a mirror may serve nothing but files.
  if (!files && tag.empty() && !mentions_gguf(name_.model) && has_config(progress)) return std::nullopt;
  if (!files) files = list_files(progress);
  if (tag.empty() && is_ordinary_checkpoint(*files)) return std::nullopt;

  const std::vector<std::string> models = gguf_models(*files);
  if (auto file = choose_gguf(models, tag)) return file;
  if (tag.empty()) {
    throw ModelError(
        fmt::format("{} has no config.json, and no GGUF model.\nIf it holds an adapter, give the name of the "
                    "original model.",
                    name_.model));
  }
  if (models.empty()) {
    throw ModelError(
        fmt::format("{} has no GGUF model.\nGive its name without \":{}\".", name_.model, printable(tag)));
  }
  throw ModelError(fmt::format("{} has no GGUF file with the tag {}.\nChoose one of {}.", name_.model,
                               printable(tag),
                               printable(fmt::format("{}", fmt::join(gguf_tags(models), ", ")), 1000)));
}

std::vector<std::string> HubModel::list_files(const DownloadProgress& progress) {
  Reporter reporter(progress, name_.model, 0);
  RemoteListing listing =
      client_.list(commit_.empty() ? name_.revision : commit_, {[&] { reporter.tick(0); }, progress.note});
  contact_ = Contact::kAnswered;
  commit_is_new_ = commit_.empty();
  if (commit_is_new_) commit_ = listing.commit;
  cache_.set_listing(commit_, listing.files);
  return std::move(listing.files);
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
  fs::path path = store(file, *remote, progress);
  // In this order, the branch never names a snapshot that does not exist.
  if (std::exchange(commit_is_new_, false)) cache_.set_commit(name_.revision, commit_);
  return path;
}

// Without a commit so far, this chooses that of the config.
bool HubModel::has_config(const DownloadProgress& progress) {
  if (!commit_.empty()) return cached(kConfigFile) || look_up(kConfigFile, Need::kRequired, progress);
  Reporter reporter(progress, kConfigFile, 0);
  const auto config =
      client_.look_up(name_.revision, kConfigFile, kPatient, {[&] { reporter.tick(0); }, progress.note});
  if (!config) return false;
  contact_ = Contact::kAnswered;
  store(kConfigFile, *config, progress);
  cache_.set_commit(name_.revision, config->commit);
  commit_ = config->commit;
  return true;
}

void HubModel::choose_commit(const DownloadProgress& progress) {
  if (!commit_.empty() || has_config(progress)) return;
  throw ModelError(fmt::format(
      "{} has no config.json.\nIf it holds GGUF files or an adapter, give the name of the original model.",
      name_.model));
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

}  // namespace longreach::models
