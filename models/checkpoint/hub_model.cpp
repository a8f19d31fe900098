#include "models/checkpoint/hub_model.h"

#include <fmt/core.h>

#include <chrono>

namespace longreach::models {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigFile = "config.json";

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

}  // namespace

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

}  // namespace longreach::models
