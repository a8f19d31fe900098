#include "memory/prefault.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "memory/mapped_file.h"

namespace longreach::memory {

std::jthread prefault(std::vector<std::span<std::byte>> ranges) {
  return std::jthread([all = std::move(ranges)](const std::stop_token& stop) {
    for (const std::span<std::byte> range : all) {
      for (std::size_t at = 0; at < range.size() && !stop.stop_requested(); at += kHugePageBytes) {
        // Where it fails, as before Linux 5.14, the memory comes with its first use.
        if (madvise(range.data() + at, std::min<std::size_t>(kHugePageBytes, range.size() - at),
                    MADV_POPULATE_WRITE) != 0)
          return;
      }
    }
  });
}

}  // namespace longreach::memory
