#include "memory/machine.h"

#include <fmt/core.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include "kernels/tensor.h"

namespace longreach::memory {
namespace {

namespace fs = std::filesystem;

// The number after `name` in a file of "name number" lines.
std::optional<std::int64_t> read_field(const fs::path& file, std::string_view name) {
  std::ifstream in(file);
  for (std::string word; in >> word;) {
    if (std::int64_t value = 0; word == name && in >> value) return value;
  }
  return std::nullopt;
}

// The number that a file starts with. Both ways to say "no limit", "max" and -1, give none.
std::optional<std::int64_t> read_number(const fs::path& file) {
  std::int64_t value = 0;
  if (std::ifstream(file) >> value && value >= 0) return value;
  return std::nullopt;
}

std::int64_t read_kibibytes(const fs::path& file, std::string_view name) {
  if (const auto value = read_field(file, fmt::format("{}:", name))) return *value * 1024;
  throw std::runtime_error(fmt::format("cannot read {} from {}\nMount /proc.", name, file.string()));
}

bool lists(std::string_view list, std::string_view name) {
  return fmt::format(",{},", list).find(fmt::format(",{},", name)) != std::string::npos;
}

// This process's group under a version 1 controller, or under version 2 for an empty name.
std::optional<fs::path> own_group(const fs::path& root, std::string_view controller) {
  std::ifstream in(root / "proc/self/cgroup");
  std::string number, controllers, group;
  while (std::getline(in, number, ':') && std::getline(in, controllers, ':') && std::getline(in, group)) {
    if (lists(controllers, controller)) return group;
  }
  return std::nullopt;
}

// The folders of that group and of those around it, as far up as they are mounted.
std::vector<fs::path> enclosing_groups(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  const std::optional<fs::path> group = own_group(root, controller);
  if (!group) return folders;
  std::ifstream in(root / "proc/self/mountinfo");
  for (std::string line; std::getline(in, line);) {
    std::istringstream fields(line);
    std::string skipped, top, mount, type, options;
    fields >> skipped >> skipped >> skipped >> top >> mount;
    while (fields >> skipped && skipped != "-") continue;
    fields >> type >> skipped >> options;
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !lists(options, controller)) continue;

    // A container may have only its own part of the tree mounted.
    const fs::path below = group->lexically_relative(top);
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / fs::path(mount).relative_path());
    for (const fs::path& name : below) folders.push_back(folders.back() / name);
  }
  return folders;
}

// The files and fields that describe a group's memory, in one version of control groups.
struct MemoryController {
  std::string_view name, usage, active_cache, inactive_cache;
};
constexpr MemoryController kMemoryV1{"memory", "memory.usage_in_bytes", "total_active_file",
                                     "total_inactive_file"};
constexpr MemoryController kMemoryV2{"", "memory.current", "active_file", "inactive_file"};

// The two lists of file pages leave out tmpfs and shared memory, which cannot be dropped.
std::int64_t unreclaimable_bytes(const fs::path& group, const MemoryController& controller) {
  const std::int64_t cache = read_field(group / "memory.stat", controller.active_cache).value_or(0) +
                             read_field(group / "memory.stat", controller.inactive_cache).value_or(0);
  return std::max<std::int64_t>(0, read_number(group / controller.usage).value_or(0) - cache);
}

int affinity_cores() {
  std::array<cpu_set_t, 8> mask{};  // Linux has at most 8,192 processors, and one set holds 1,024.
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot read the processor affinity");
  }
  return CPU_COUNT_S(sizeof mask, mask.data());
}

struct statfs file_system_of(const fs::path& path) {
  struct statfs status {};
  for (fs::path at = fs::absolute(path); statfs(at.c_str(), &status) != 0; at = at.parent_path()) {
    if (errno != ENOENT || !at.has_relative_path()) {
      const std::string cause = std::generic_category().message(errno);
      throw std::runtime_error(
          fmt::format("cannot use {}: {}\nChoose another folder with --store.", path.string(), cause));
    }
  }
  return status;
}

}  // namespace

std::int64_t available_ram(const fs::path& root) {
  std::int64_t room = read_kibibytes(root / "proc/meminfo", "MemAvailable");
  const auto cap = [&](std::optional<std::int64_t> limit, std::int64_t used) {
    if (limit) room = std::clamp<std::int64_t>(*limit - used, 0, room);
  };
  for (const fs::path& group : enclosing_groups(root, kMemoryV1.name)) {
    const std::int64_t used = unreclaimable_bytes(group, kMemoryV1);
    cap(read_number(group / "memory.limit_in_bytes"), used);
    // This one includes the limits of groups that are not mounted.
    cap(read_field(group / "memory.stat", "hierarchical_memory_limit"), used);
  }
  for (const fs::path& group : enclosing_groups(root, kMemoryV2.name)) {
    const std::int64_t used = unreclaimable_bytes(group, kMemoryV2);
    cap(read_number(group / "memory.max"), used);
    // Past this one a process is not killed, but it is slowed to a crawl.
    cap(read_number(group / "memory.high"), used);
  }
  return room;
}

std::int64_t resident_bytes(const fs::path& root) {
  return read_kibibytes(root / "proc/self/status", "VmRSS");
}

int usable_cores(const fs::path& root) {
  std::int64_t cores = affinity_cores();
  const auto cap = [&](std::int64_t quota, std::int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, kernels::ceil_div(quota, period));
  };
  for (const fs::path& group : enclosing_groups(root, "cpu")) {
    cap(read_number(group / "cpu.cfs_quota_us").value_or(0),
        read_number(group / "cpu.cfs_period_us").value_or(0));
  }
  for (const fs::path& group : enclosing_groups(root, "")) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    cap(quota, period);
  }
  return static_cast<int>(cores);
}

std::int64_t free_disk(const fs::path& path) {
  const struct statfs status = file_system_of(path);
  if (access(path.c_str(), F_OK) == 0 && access(path.c_str(), W_OK) != 0) return 0;
  return static_cast<std::int64_t>(status.f_bavail) * status.f_frsize;
}

bool is_ram_backed(const fs::path& path) {
  const auto type = file_system_of(path).f_type;
  return type == TMPFS_MAGIC || type == RAMFS_MAGIC;
}

}  // namespace longreach::memory
