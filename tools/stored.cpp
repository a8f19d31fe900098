#include "tools/stored.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "tools/documents/input.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// A shorter start of an id could be meant as a word.
constexpr std::size_t kShortestId = 4;

}  // namespace

std::string id_of(const StoredContext& context) { return fmt::format("{:016x}", context.id); }

bool has_id(const StoredContext& context, const std::string& target) {
  return target.size() >= kShortestId && id_of(context).starts_with(lower_ascii(target));
}

std::vector<std::string> files_of(const StoredContext& context) {
  std::vector<std::string> files;
  std::set<std::string_view> seen;
  for (const InputPart& part : context.input.parts) {
    if (!part.file.empty() && seen.insert(part.file).second) files.push_back(part.file);
  }
  return files;
}

std::vector<StoredContext> find_contexts(const std::string& target, const std::vector<StoredContext>& all,
                                         const std::filesystem::path& store) {
  std::vector<StoredContext> found;
  const auto find = [&](const auto& matches) {
    std::ranges::copy_if(all, std::back_inserter(found), matches);
    return !found.empty();
  };
  const std::string path = source_path(target);
  const std::string folder = std::filesystem::path(path) / "";
  const auto is_target = [&](const std::string& file) {
    return file == target || file == path || file.starts_with(folder);
  };
  if (find([&](const StoredContext& context) { return context.input.name == target; }) ||
      find([&](const StoredContext& context) { return std::ranges::any_of(files_of(context), is_target); }))
    return found;

  find([&](const StoredContext& context) { return has_id(context, target); });
  if (found.size() == 1) return found;
  throw std::runtime_error(
      fmt::format("{} in the store in {} has the id or file '{}'.\nSee 'longreach store ls'.",
                  found.empty() ? "no context" : "more than one context", printable_line(store.native()),
                  printable_line(target)));
}

}  // namespace longreach::tools
