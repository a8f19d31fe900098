#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/error.h"
#include "models/hub/blob.h"
#include "models/hub/http.h"
#include "models/hub/settings.h"

namespace longreach::models {

// The hub cannot be asked, or will not tell.
class HubError : public ModelError {
 public:
  using ModelError::ModelError;
};

// A model on the hub, as a user names it: [OWNER/]MODEL[:TAG][@REVISION].
struct HubName {
  std::string model;
  std::string tag;       // Chooses a GGUF file. It may be empty.
  std::string revision;  // A branch, a git tag or a commit, which is safe as a relative path.

  // Nothing if `name` has another form.
  static std::optional<HubName> parse(std::string_view name);
};

struct RemoteListing {
  std::string commit;
  std::vector<std::string> files;  // Without those whose names are not printable.
};

struct RemoteFile {
  std::string commit;
  Blob blob;
};

// How hard to try. Unless the server asks for another, the pause between attempts starts at a quarter of a
// second, and doubles.
struct Patience {
  int attempts;
  std::chrono::seconds connect_timeout;
};
inline constexpr Patience kPatient{4, std::chrono::seconds(15)};
inline constexpr Patience kHasty{1, std::chrono::seconds(3)};

// Whom a call keeps informed.
struct HubObserver {
  Tick tick;
  std::function<void(std::string_view)> note;  // Of a wait that the server asks for.
};

// Speaks the hub's protocol for one model, from one thread at a time. The token is sent only to the
// endpoint's own scheme, host and port.
class HubClient {
 public:
  HubClient(const HubName& name, HubSettings settings);

  // Asks about a file in a branch or a commit; nullopt if it has none.
  std::optional<RemoteFile> look_up(const std::string& revision, const std::string& file, Patience patience,
                                    const HubObserver& observer);
  // All the files of a branch or a commit, in its subfolders too.
  RemoteListing list(const std::string& revision, const HubObserver& observer);
  // Fetches what `partial` lacks, verifies the whole, and finishes it.
  void download(const std::string& file, const RemoteFile& remote, PartialBlob& partial,
                const HubObserver& observer);

 private:
  HttpRequest request_for(const std::string& revision, const std::string& file, Patience patience) const;
  void check_reachable(const std::string& file) const;
  HttpResponse follow(HttpRequest request, const Tick& tick);
  HttpResponse head(const std::string& revision, const std::string& file, Patience patience,
                    const HubObserver& observer);
  void pause_after(int failures, const std::string& file, const HttpResponse& response,
                   const HubObserver& observer) const;
  RemoteFile describe(const std::string& file, const HttpResponse& response) const;
  RemoteListing read_listing(std::string_view body) const;
  void check_revision(const std::string& revision, const HttpResponse& response) const;
  [[noreturn]] void fail(const std::string& file, const HttpResponse& response) const;

  std::string model_;
  std::string revision_;  // The one that the user named.
  HubSettings settings_;
  HttpClient http_;
};

}  // namespace longreach::models
