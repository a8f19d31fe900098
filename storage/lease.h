#pragma once

#include <cstdint>
#include <vector>

#include "storage/context_files.h"

namespace longreach::storage {

inline constexpr const char* kLeasesFolder = "leases";

// What an open chain tells the other commands. One that no command holds was left by a command that failed or
// was killed, whose files may so differ from the catalogue.
class Lease {
 public:
  struct Terms {
    ContextId context = 0;
    std::int64_t granted = 0;   // Bytes that it may have written, and that the catalogue does not count.
    std::int64_t promised = 0;  // Those that it will ask for yet.
  };

  // It is durable on return.
  explicit Lease(const Folder& folder);

  void set(const Terms& terms) const;
  // Says that it has left nothing that the catalogue does not count.
  void end() const { folder_.remove(name_); }

  // The terms of those that are held, but for `own`.
  static std::vector<Terms> others(const Folder& folder, const Lease* own);
  static std::vector<std::filesystem::path> abandoned(const Folder& folder);

 private:
  const Folder& folder_;
  std::filesystem::path name_;
  File file_;
};

}  // namespace longreach::storage
