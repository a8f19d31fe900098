#include "kernels/buffer.h"

#include <sys/mman.h>

#include <new>

namespace longreach::kernels {

Buffer map_host_memory(std::size_t size) {
  if (size == 0) return {};
  // The plan has already counted this memory, so the kernel need not reserve swap for it.
  void* data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  madvise(data, size, MADV_HUGEPAGE);  // Advice: small pages work too.
  return {static_cast<std::byte*>(data), size, [size](std::byte* start) { munmap(start, size); }};
}

}  // namespace longreach::kernels
