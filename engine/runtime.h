#pragma once

#include <memory>

namespace longreach {

// The devices, threads and memory of a process, for several engines to share through EngineOptions::runtime.
//
// The first engine chooses the devices, and later ones must have the same options for devices, threads and
// ranks. Each plans within what the others leave of its caps, so make the small ones first. One thread at a
// time may use all of them.
class Runtime {
 public:
  Runtime();

  struct Impl;
  const std::shared_ptr<Impl>& impl() const { return impl_; }

 private:
  std::shared_ptr<Impl> impl_;  // Copies share it, and its engines keep it.
};

}  // namespace longreach
