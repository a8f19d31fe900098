#pragma once

#include <cstdint>
#include <filesystem>

// What this process may use of the machine, in bytes and cores. `root` is where /proc and /sys are found.
// A figure that the system does not give is a std::runtime_error; a missing control group is no limit.
namespace longreach::memory {

// What can still be allocated: the least of the system's available memory and the room under the limit of
// each enclosing control group. Page cache that can be reclaimed counts as room.
std::int64_t available_ram(const std::filesystem::path& root = "/");

std::int64_t resident_bytes(const std::filesystem::path& root = "/");

// The logical processors in the affinity mask, or the control groups' quota, rounded up, if that is less.
int usable_cores(const std::filesystem::path& root = "/");

// Both ask the file system that holds `path`, or that would hold it once it is made.
std::int64_t free_disk(const std::filesystem::path& path);
bool is_ram_backed(const std::filesystem::path& path);

}  // namespace longreach::memory
