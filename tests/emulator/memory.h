#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace longreach::emulator {

// Repeated, it is NaN as a half and as a float.
constexpr int kPoison = 0xFF;

struct Range {
  static Range of(const void* data, std::size_t size) {
    const auto address = reinterpret_cast<std::uintptr_t>(data);
    return {address, size > ~address ? UINTPTR_MAX : address + size};
  }

  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::byte* data() const { return reinterpret_cast<std::byte*>(begin); }
  std::size_t size() const { return end - begin; }
  bool holds(Range other) const { return begin <= other.begin && other.end <= end; }
  bool meets(Range other) const { return begin < other.end && other.begin < end; }

  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

struct Unmap {
  std::size_t size;
  void operator()(std::byte* data) const;
};
using Mapping = std::unique_ptr<std::byte, Unmap>;

// Addresses that cost nothing, and fault until they are allowed.
Mapping reserve_addresses(std::size_t size);
void allow(Range pages, bool allowed);

// All memory that the devices know. Device memory is poisoned and made accessible a granule at a time, as
// work reaches it, and is closed again before the host goes on. Mistakes throw Error.
class Memory {
 public:
  enum class Kind { kPageable, kDevice, kHostAllocated, kRegistered };

  // Counts allocations. Work may use only those that were made before it was queued, so that a reused address
  // does not hide a use after free.
  using Time = std::uint64_t;

  static constexpr int kGranuleBits = 18;

  // What an allocation takes from the card's capacity.
  static std::int64_t charge(std::size_t size);

  void* allocate(Kind kind, std::size_t size, int device = 0);
  void pin(Range bytes);
  void release(Kind kind, const void* pointer);

  Time now() const { return now_; }
  std::int64_t device_bytes() const { return device_bytes_; }
  std::int64_t bytes_of(int device) const;
  std::int64_t pinned_bytes() const { return pinned_bytes_; }

  // The bytes must be all within one allocation, or all pageable.
  Kind kind_of(Range bytes);

  // Work from now on runs on this device, and reaches no other's memory.
  void run_on(int device) { running_ = device; }
  // Lets work that was queued at `queued` use the bytes. Returns a range around them that it may use too.
  Range open(Range bytes, Time queued);
  void close();

 private:
  enum class Granule : char { kUntouched, kClosed, kOpen };

  struct Region {
    Kind kind;
    int device;
    Range bytes;
    Range extent;  // With the padding on either side.
    Mapping mapping;
    Time born;
    std::vector<Granule> granules;
    std::vector<std::size_t> opened;
  };

  void add(Region region);
  void count(const Region& region, int sign);
  Region* find(Range bytes);
  static Range granule_bytes(const Region& region, std::size_t first, std::size_t last);

  std::map<std::uintptr_t, Region> regions_;  // By the end of the extent.
  std::vector<Region*> opened_;
  Time now_ = 0;
  int running_ = 0;
  std::int64_t device_bytes_ = 0;
  std::int64_t pinned_bytes_ = 0;
};

// False if any of the bytes has no mapping in this process.
bool is_mapped(Range bytes);

}  // namespace longreach::emulator
