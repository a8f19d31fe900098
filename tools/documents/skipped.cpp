#include "tools/documents/skipped.h"

#include <fmt/format.h>

#include <array>
#include <vector>

#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::size_t kNamesShown = 3;
constexpr int kNameColumns = 100;
// In the order of SkippedEntries::Reason.
constexpr std::array kSkipReasons{"ignored by git", "hidden", "by --include or --exclude",
                                  "linked to what is not read", "not readable as text"};

}  // namespace

void SkippedEntries::add(Reason reason, std::string name) {
  auto& [count, names] = groups_[reason];
  ++count;
  names.insert(std::move(name));
  if (names.size() > kNamesShown) names.erase(std::prev(names.end()));
}

std::string SkippedEntries::describe() const {
  if (groups_.empty()) return "";
  std::vector<std::string> parts;
  for (const auto& [reason, group] : groups_) {
    std::vector<std::string> names;
    names.reserve(kNamesShown + 1);
    for (const std::string& name : group.first_names)
      names.push_back(fit(printable_line(name), kNameColumns));
    if (group.count > std::ssize(names)) names.emplace_back("...");
    parts.push_back(fmt::format("{} {} ({})", format_count(group.count),
                                kSkipReasons[static_cast<std::size_t>(reason)], fmt::join(names, ", ")));
  }
  return fmt::format("Skipped {}. Name one to read it{}{}.", fmt::join(parts, ", "),
                     groups_.contains(Reason::kUnreadable) ? " or to learn why not" : "",
                     groups_.contains(Reason::kIgnored) ? "; --no-ignore reads what git ignores" : "");
}

}  // namespace longreach::tools
