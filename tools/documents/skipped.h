#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

namespace longreach::tools {

// The entries of a folder that are not read: a count and a few names for each reason.
class SkippedEntries {
 public:
  enum class Reason : std::uint8_t { kIgnored, kHidden, kFiltered, kLink, kUnreadable };

  void add(Reason reason, std::string name);

  // Whether any was skipped that no rule or option asked to leave out.
  bool has_unexpected() const {
    return groups_.contains(Reason::kLink) || groups_.contains(Reason::kUnreadable);
  }

  // One printable line that ends with the remedy. Empty if nothing was skipped.
  std::string describe() const;

 private:
  struct Group {
    std::int64_t count = 0;
    std::set<std::string> first_names;
  };

  std::map<Reason, Group> groups_;
};

}  // namespace longreach::tools
