#include "memory/uploader.h"

#include <utility>
#include <vector>

namespace longreach::memory {

using kernels::Stream;

void Uploader::add(Upload upload) {
  forget_arrived();
  waiting_.push_back({std::move(upload), device_.record(Stream::kCompute)});
}

void Uploader::send_through(std::int64_t ticket) {
  while (sent_ < ticket) send_oldest();
}

void Uploader::free_slots(const SlotPool& pool, std::int64_t count) {
  forget_arrived();
  while (count > pool.claimable() && finish_oldest()) {
  }
}

void Uploader::drain() {
  forget_arrived();
  while (finish_oldest()) {
  }
}

void Uploader::send_oldest() {
  auto& [upload, readers] = waiting_.front();
  const SlotPool& host = upload.from.pool();
  SlotPool& device = upload.to.pool();
  std::vector<kernels::Copy> copies;
  copies.reserve(upload.to.slots().size());
  for (std::size_t place = 0; place < upload.to.slots().size(); ++place) {
    const Slot from = upload.from.slots()[place];
    const Slot to = upload.to.slots()[place];
    if (std::exception_ptr error = loader_ != nullptr ? loader_->await(host, from) : nullptr) {
      device.fail(to, std::move(error));
    } else {
      copies.push_back(
          {device.data(to), host.data(from) + upload.offset, static_cast<std::size_t>(upload.size)});
    }
  }
  device_.wait(Stream::kCopy, *readers);
  upload.demotions.send(device_, Stream::kCopy);
  device_.copy(copies, Stream::kCopy);
  std::unique_ptr<kernels::Event> arrival = device_.record(Stream::kCopy);
  device_.wait(Stream::kCompute, *arrival);

  upload.to.publish();
  moving_.push_back({std::move(upload.from), std::move(upload.demotions), std::move(arrival)});
  waiting_.pop_front();
  ++sent_;
}

bool Uploader::finish_oldest() {
  if (moving_.empty() && waiting_.empty()) return false;
  if (moving_.empty()) send_oldest();
  moving_.front().arrival->synchronize();
  forget_oldest();
  return true;
}

void Uploader::forget_arrived() {
  while (!moving_.empty() && moving_.front().arrival->done()) forget_oldest();
}

// The host's copies of blocks that the device now has are the first to make way.
void Uploader::forget_oldest() {
  SlotPool& host = pools_.host.blocks;
  std::vector<Key> keys;
  if (const Pins& from = moving_.front().from; pools_.exclusive && &from.pool() == &host) {
    for (const Slot slot : from.slots()) keys.push_back(host.key(slot));
  }
  moving_.pop_front();
  for (const Key key : keys) {
    if (pools_.device.blocks.find(key) != kNoSlot) host.evict_first(key);
  }
}

}  // namespace longreach::memory
