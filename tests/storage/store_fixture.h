#pragma once

#include <gtest/gtest.h>

#include "tests/storage/simulated_disk.h"
#include "tests/storage/texts.h"

namespace longreach::test {

using Pages = std::map<std::string, std::int64_t>;

// A store on a disk in memory, where a sync costs nothing.
class SimulatedStore : public testing::Test {
 protected:
  Files segments() const { return named(disk.files(), "/segments/"); }
  std::string segment_of(const Text& text, std::int64_t page) const {
    return holder_of(segments(), text.body(page));
  }
  std::int64_t slots() const {
    std::int64_t bytes = 0;
    for (const auto& [name, contents] : segments()) bytes += std::ssize(contents);
    return bytes / kSlotBytes;
  }
  void flip_bit(const std::string& file, std::int64_t offset) {
    std::string bytes = disk.files().at(file);
    bytes.at(offset) ^= 1;
    disk.overwrite(file, bytes);
  }
  // Calls `check` with several of the disks that a power cut could leave now.
  void after_power_cuts(const std::function<void(SimulatedDisk&)>& check) const {
    for (int seed = 0; seed < 8; ++seed) {
      SimulatedDisk after = disk;
      std::mt19937_64 random(seed);
      after.cut_power(random);
      check(after);
    }
  }

  const std::filesystem::path path = "/store";
  SimulatedDisk disk;
  User user{path, disk};
};

}  // namespace longreach::test
