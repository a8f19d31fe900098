#include "tests/emulator/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "tests/emulator/error.h"

namespace longreach::emulator {
namespace {

constexpr std::size_t kAlignment = 256;  // All that cudaMalloc promises.
constexpr std::size_t kChargeUnit = 2 << 20;
constexpr std::size_t kPoisonedHostBytes = 1 << 20;  // More would make a large pinned pool resident.

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

}  // namespace

void Unmap::operator()(std::byte* data) const { munmap(data, size); }

Mapping reserve_addresses(std::size_t size) {
  void* data = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(data != MAP_FAILED, cudaErrorMemoryAllocation, "the host cannot map {} bytes", size);
  return {static_cast<std::byte*>(data), Unmap{size}};
}

void allow(Range pages, bool allowed) {
  require(mprotect(pages.data(), pages.size(), allowed ? PROT_READ | PROT_WRITE : PROT_NONE) == 0,
          cudaErrorMemoryAllocation, "the host cannot change the protection of {} bytes", pages.size());
}

bool is_mapped(Range bytes) {
  bytes.begin -= bytes.begin % getpagesize();
  return msync(bytes.data(), bytes.size(), MS_ASYNC) == 0;
}

std::int64_t Memory::charge(std::size_t size) { return round_up(size, kChargeUnit); }

void* Memory::allocate(Kind kind, std::size_t size, int device) {
  require(size < std::size_t{1} << 48, cudaErrorMemoryAllocation, "out of memory: {} bytes asked", size);
  const std::size_t padded = round_up(size + 2 * kAlignment, getpagesize());
  Region region{.kind = kind, .device = device, .mapping = reserve_addresses(padded)};
  region.extent = Range::of(region.mapping.get(), padded);
  region.bytes = Range::of(region.mapping.get() + kAlignment, size);
  void* data = region.bytes.data();
  if (kind == Kind::kDevice) {
    region.granules.resize((padded >> kGranuleBits) + 2);
  } else {
    allow(region.extent, true);
    std::memset(data, kPoison, std::min(size, kPoisonedHostBytes));
  }
  add(std::move(region));
  return data;
}

void Memory::pin(Range bytes) {
  require(bytes.size() > 0 && is_mapped(bytes), cudaErrorInvalidValue,
          "there are no {} bytes to pin at {:#x}", bytes.size(), bytes.begin);
  if (const Region* other = find(bytes))
    throw Error{
        other->kind == Kind::kRegistered ? cudaErrorHostMemoryAlreadyRegistered : cudaErrorInvalidValue,
        "the bytes to pin are not all pageable"};
  add({.kind = Kind::kRegistered, .bytes = bytes, .extent = bytes});
}

void Memory::release(Kind kind, const void* pointer) {
  const Region* region = find(Range::of(pointer, 1));
  require(region != nullptr && region->kind == kind && region->bytes.data() == pointer,
          kind == Kind::kRegistered ? cudaErrorHostMemoryNotRegistered : cudaErrorInvalidValue,
          "{} is not the start of live memory of the kind that this call releases", pointer);
  count(*region, -1);
  regions_.erase(std::uintptr_t{region->extent.end});
}

std::int64_t Memory::bytes_of(int device) const {
  std::int64_t bytes = 0;
  for (const auto& [end, region] : regions_)
    bytes += region.kind == Kind::kDevice && region.device == device ? charge(region.bytes.size()) : 0;
  return bytes;
}

Memory::Kind Memory::kind_of(Range bytes) {
  const Region* region = find(bytes);
  if (region == nullptr) return Kind::kPageable;
  require(region->bytes.holds(bytes), cudaErrorInvalidValue, "{} bytes at offset {} of an allocation of {}",
          bytes.size(), static_cast<std::int64_t>(bytes.begin - region->bytes.begin), region->bytes.size());
  return region->kind;
}

Range Memory::open(Range bytes, Time queued) {
  Region* region = find(bytes);
  require(region != nullptr && region->born <= queued, cudaErrorIllegalAddress,
          "{} bytes at {:#x}, which are pageable, freed or unregistered", bytes.size(), bytes.begin);
  require(region->bytes.holds(bytes), cudaErrorIllegalAddress, "{} bytes at offset {} of an allocation of {}",
          bytes.size(), static_cast<std::int64_t>(bytes.begin - region->bytes.begin), region->bytes.size());
  if (region->kind != Kind::kDevice) return region->bytes;
  require(region->device == running_, cudaErrorIllegalAddress, "{} bytes of device {}, by work on device {}",
          bytes.size(), region->device, running_);

  const std::size_t base = region->extent.begin >> kGranuleBits;
  const std::size_t first = (bytes.begin >> kGranuleBits) - base;
  const std::size_t last = ((bytes.end - 1) >> kGranuleBits) - base;
  for (std::size_t index = first; index <= last; ++index) {
    Granule& granule = region->granules[index];
    if (granule == Granule::kOpen) continue;
    const Range pages = granule_bytes(*region, index, index);
    allow(pages, true);
    if (granule == Granule::kUntouched) std::memset(pages.data(), kPoison, pages.size());
    granule = Granule::kOpen;
    if (region->opened.empty()) opened_.push_back(region);
    region->opened.push_back(index);
  }
  const Range pages = granule_bytes(*region, first, last);
  return {std::max(pages.begin, region->bytes.begin), std::min(pages.end, region->bytes.end)};
}

void Memory::close() {
  for (Region* region : opened_) {
    const auto [first, last] = std::ranges::minmax(region->opened);
    allow(granule_bytes(*region, first, last), false);
    for (const std::size_t index : region->opened) region->granules[index] = Granule::kClosed;
    region->opened.clear();
  }
  opened_.clear();
}

void Memory::add(Region region) {
  region.born = ++now_;
  count(region, 1);
  const std::uintptr_t key = region.extent.end;
  regions_.emplace(key, std::move(region));
}

void Memory::count(const Region& region, int sign) {
  if (region.kind == Kind::kDevice) {
    device_bytes_ += sign * charge(region.bytes.size());
  } else {
    pinned_bytes_ += sign * static_cast<std::int64_t>(region.bytes.size());
  }
}

Memory::Region* Memory::find(Range bytes) {
  const auto next = regions_.upper_bound(bytes.begin);
  return next != regions_.end() && next->second.extent.meets(bytes) ? &next->second : nullptr;
}

Range Memory::granule_bytes(const Region& region, std::size_t first, std::size_t last) {
  const std::size_t base = region.extent.begin >> kGranuleBits;
  return {std::max((base + first) << kGranuleBits, region.extent.begin),
          std::min((base + last + 1) << kGranuleBits, region.extent.end)};
}

}  // namespace longreach::emulator
