#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/storage/simulated_disk.h"
#include "tests/storage/texts.h"

// The life of a store, as steps that a fault may interrupt, and the checks of what must hold afterwards.
namespace longreach::test {

// A disk, and what the store on it has told its user.
struct World {
  struct Saved {
    Text text;
    std::int64_t pages = 0;  // The first so many.
  };

  SimulatedDisk disk;
  std::map<storage::ContextId, Saved> saved;
  std::map<storage::ContextId, std::vector<std::string>> removed;  // With what no file may hold any more.
  bool rebuilt = false;                                            // The catalogue was, or began to be.
  bool may_rebuild = false;  // It was damaged, or an operation has failed.
  bool damaged = false;      // A page was, and its repair has not been reported.
};

struct Step {
  std::string name;
  // Damages the disk, or gives up the promises that the step is free to break.
  std::function<void(World&)> prepare;
  // One command. It can be run again after it has failed.
  std::function<void(World&, User&)> run;
};

const std::vector<Step>& steps();
// The world in which that step is about to run, after the others ran undisturbed.
const World& world_before(std::size_t step);

struct Outcome {
  bool failed = false;  // With a StoreError.
  std::int64_t operations = 0;
  std::string history;
};

Outcome attempt(World& world, const Step& step, const SimulatedDisk::Fault& fault = {});

// Looks at a copy of the disk, and reports each broken promise to GoogleTest. Returns whether the catalogue
// had to be rebuilt.
bool check_promises(const World& world);

// A sanitizer's run sets LONGREACH_TEST_STRIDE, to try only one in so many of the faults.
std::int64_t stride();

}  // namespace longreach::test
