#include "tools/documents/ignore_rules.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <string>

#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

namespace fs = std::filesystem;

// About 50,000 patterns, each of which is kept in RAM and tried on every entry.
constexpr std::int64_t kLargestIgnoreFile = 1 << 20;

// Empty if there is no such file.
std::string read_ignore_file(const fs::path& file) {
  std::error_code absent;
  const auto size = static_cast<std::int64_t>(fs::file_size(file, absent));
  if (absent) return "";
  const auto refusal = [&](std::string_view why) {
    return std::runtime_error(fmt::format(
        "cannot tell from {} what git ignores: {}.\nMend that, or add --no-ignore to read every file.",
        printable_line(file.native()), why));
  };
  if (size > kLargestIgnoreFile) throw refusal("it is over " + format_size(kLargestIgnoreFile));
  std::string lines(size, '\0');
  if (!std::ifstream(file).read(lines.data(), size)) throw refusal(std::strerror(errno));
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (lines.starts_with(kByteOrderMark)) lines.erase(0, kByteOrderMark.size());
  // libgit2 would stop at the first, and miss the lines after it.
  if (lines.find('\0') != std::string::npos) throw refusal("it has zero bytes, as UTF-16 does");
  return lines;
}

}  // namespace

IgnoreRules::IgnoreRules(const fs::path& folder) {
  fs::path at = folder;
  std::optional<RepositorySettings> settings = read_repository(at);
  while (!settings && at.has_relative_path()) settings = read_repository(at = at.parent_path());
  if (settings) start_repository(at, *settings);

  bool ignored = false;
  for (auto name = std::next(folder.begin(), std::distance(at.begin(), at.end())); name != folder.end();
       ++name) {
    add_file(at / ".gitignore", at);
    at /= *name;
    ignored = ignored || ignores(at, true);
  }
  // A file above it that says "*.env" still holds, but one that says "*" would leave nothing to read.
  const auto ignores_any_name = [&](const File& file) {
    return file.match(folder / "\x01\x02\x03\x04\x05", false) == PatternList::Match::kPattern;
  };
  if (ignored) std::erase_if(files_, ignores_any_name);
  add_file(folder / ".gitignore", folder);
}

IgnoreRules IgnoreRules::inside(const fs::path& folder) const {
  IgnoreRules rules = *this;
  if (const auto settings = read_repository(folder)) rules.start_repository(folder, *settings);
  rules.add_file(folder / ".gitignore", folder);
  return rules;
}

bool IgnoreRules::ignores(const fs::path& entry, bool is_folder) const {
  for (auto file = files_.rbegin(); file != files_.rend(); ++file) {
    const PatternList::Match match = file->match(entry, is_folder);
    if (match != PatternList::Match::kNone) return match == PatternList::Match::kPattern;
  }
  return false;
}

void IgnoreRules::start_repository(const fs::path& top, const RepositorySettings& settings) {
  files_.clear();
  ignore_case_ = settings.ignore_case;
  for (const fs::path& file : settings.exclude_files) add_file(file, top);
}

void IgnoreRules::add_file(const fs::path& file, const fs::path& folder) {
  if (const std::string lines = read_ignore_file(file); !lines.empty())
    files_.push_back({(folder / "").native().size(), std::make_shared<PatternList>(lines, ignore_case_)});
}

}  // namespace longreach::tools
