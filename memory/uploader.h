#pragma once

#include <cstdint>
#include <deque>
#include <memory>

#include "kernels/device.h"
#include "memory/demotions.h"
#include "memory/loader.h"

namespace longreach::memory {

// Fills each claimed slot of the device from the host's slot in the same place, which may still be loading.
struct Upload {
  Pins from;
  Pins to;
  std::int64_t offset = 0;  // Of the bytes in the host's slots.
  std::int64_t size = 0;
  Demotions demotions;  // Of what those slots held.
};

// Sends uploads in order, each as one batch on the copy stream, and publishes or fails their slots. It keeps
// the host's slots pinned until the device has read them, so whoever asked may go away. The host waits for
// the device only when it runs out of slots. One thread at a time drives it.
class Uploader {
 public:
  // `loader` is null if there is no disk.
  Uploader(kernels::Device& device, Pools& pools, Loader* loader)
      : device_(device), pools_(pools), loader_(loader) {}

  // The upload will follow the operations queued so far, which may still read what its slots held. It will
  // not follow later ones, and so runs beside them.
  void add(Upload upload);
  // Names all the uploads that have been added.
  std::int64_t ticket() const { return sent_ + std::ssize(waiting_); }
  // Sends those, as their reads end. Operations queued afterwards follow them.
  void send_through(std::int64_t ticket);

  // Waits for the oldest uploads, until `count` slots of a pool of the host can be claimed or none is left.
  void free_slots(const SlotPool& pool, std::int64_t count);
  void drain();

 private:
  struct Waiting {
    Upload upload;
    std::unique_ptr<kernels::Event> readers;
  };
  struct Moving {
    Pins from;
    Demotions demotions;
    std::unique_ptr<kernels::Event> arrival;
  };

  void send_oldest();
  bool finish_oldest();
  void forget_arrived();
  void forget_oldest();

  kernels::Device& device_;
  Pools& pools_;
  Loader* loader_;
  std::deque<Waiting> waiting_;
  std::deque<Moving> moving_;
  std::int64_t sent_ = 0;
};

}  // namespace longreach::memory
