#include "kernels/reference/device.h"

#include <fmt/core.h>

#include <cstring>

namespace longreach::kernels::reference {
namespace {

class PastEvent final : public Event {
 public:
  bool done() const override { return true; }
  void synchronize() const override {}
};

}  // namespace

std::string ReferenceDevice::name() const {
  const int threads = pool_.threads();
  return fmt::format("cpu ({}, {} thread{})", arithmetic(), threads, threads == 1 ? "" : "s");
}

std::int64_t ReferenceDevice::scratch_bytes(const WorkLimits& limits) const {
  constexpr std::int64_t kStackBytes = 256 << 10;
  return pool_.threads() * (kStackBytes + limits.inputs * 4);
}

void ReferenceDevice::copy(std::span<const Copy> copies, Stream /*stream*/) {
  for (const Copy& one : copies) std::memcpy(one.to, one.from, one.size);
}

std::unique_ptr<Event> ReferenceDevice::record(Stream /*stream*/) { return std::make_unique<PastEvent>(); }

}  // namespace longreach::kernels::reference
