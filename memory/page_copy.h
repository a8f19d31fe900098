#pragma once

#include <array>
#include <memory>

#include "memory/demotions.h"

namespace longreach::memory {

// A page on its way from device memory into as many slots as are to be had, and to a staging buffer if there
// is one. Operations that are queued later find it in the device's slots.
class PageCopy {
 public:
  struct Source {
    const std::byte* blocks = nullptr;
    const std::byte* sketches = nullptr;
    kernels::Copy also;  // Made with the others, unless its size is 0.
  };

  // The host's pools are left out unless `to_host`.
  PageCopy(kernels::Device& device, std::shared_ptr<StoredPage> page, Source source, bool to_host,
           std::byte* staged);

  // Waits for the copies, fills in the checksums of the staged page, and publishes the host's slots.
  void finish();

  const std::shared_ptr<StoredPage>& page() const { return page_; }
  bool is_staged() const { return staged_ != nullptr; }

 private:
  std::shared_ptr<StoredPage> page_;
  std::byte* staged_;
  std::array<Pins, 2> host_;  // Of the sketches, and of the blocks.
  Demotions demotions_;
  std::unique_ptr<kernels::Event> arrival_;
};

}  // namespace longreach::memory
