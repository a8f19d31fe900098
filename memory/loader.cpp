#include "memory/loader.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>

namespace longreach::memory {

using storage::kSectorBytes;
using storage::ReadQueue;

Loader::Loader(const PageFormat& format, const storage::Folder& folder, const storage::Warn& warn)
    : folder_(folder),
      sectors_(kernels::map_host_memory(ReadQueue::kDepth * kSectorBytes)),
      buffers_(kernels::map_host_memory(ReadQueue::kDepth * buffer_bytes(format))),
      loads_(ReadQueue::kDepth),
      queue_(storage::open_read_queue(folder.file_system(), warn)) {
  for (std::int64_t i = 0; i < ReadQueue::kDepth; ++i) {
    loads_[i].checksums = {sectors_.data() + i * kSectorBytes, kSectorBytes};
    loads_[i].buffer = buffers_.data() + i * buffer_bytes(format);
    loads_[i].items_read.tag = loads_[i].checksums_read.tag = i;
    idle_.push_back(&loads_[i]);
  }
}

std::int64_t Loader::buffer_bytes(const PageFormat& format) {
  if (format.whole_sectors) return 0;
  return kernels::round_up(kCopiedRunBlocks * format.host_slot.block, kSectorBytes) + kSectorBytes;
}

std::int64_t Loader::ram_bytes(const PageFormat& format, std::int64_t slots) {
  constexpr std::int64_t kPerLoad = kSectorBytes + sizeof(Load) + sizeof(void*);
  constexpr std::int64_t kPerRun = sizeof(Run) + sizeof(void*);  // With its share of the deque's own.
  return ReadQueue::kDepth * (kPerLoad + buffer_bytes(format)) + slots * kPerRun;
}

void Loader::add(const std::shared_ptr<StoredPage>& page, const LayerFormat& layer, std::int64_t item) {
  Run* last = backlog_.empty() ? nullptr : &backlog_.back();
  if (last != nullptr && last->page == page && last->layer == &layer && last->first + last->count == item &&
      (item - kFirstBlockItem) % kRunBlocks != 0 && !(copies(*last) && last->count == kCopiedRunBlocks)) {
    ++last->count;
  } else {
    backlog_.push_back({page, &layer, static_cast<std::int32_t>(item), 1});
  }
  SlotPool& pool = page->pools.host.of(item);
  pool.pin(pool.find(page->key(layer, item)));
}

void Loader::submit() {
  const std::int64_t before = outstanding_;
  // A load makes one read or two.
  while (!backlog_.empty() && outstanding_ + 2 <= ReadQueue::kDepth) {
    Load& load = *idle_.back();
    idle_.pop_back();
    load.run = std::move(backlog_.front());
    backlog_.pop_front();
    start(load);
  }
  if (outstanding_ > before) queue_->submit();
}

void Loader::step() {
  // Topping up by halves keeps the disk busy with few system calls.
  if (outstanding_ <= ReadQueue::kDepth / 2) submit();
  const storage::Completion completion = queue_->wait();
  --outstanding_;
  Load& load = loads_[completion.read->tag];
  try {
    completion.finish();
  } catch (...) {
    load.error = std::current_exception();
  }
  if (--load.reads_left == 0) finish(load);
}

std::exception_ptr Loader::await(const SlotPool& pool, Slot slot) {
  while (pool.filling(slot)) step();
  return pool.error(slot);
}

void Loader::drain() {
  while (outstanding_ > 0 || !backlog_.empty()) step();
}

void Loader::start(Load& load) {
  const auto& [page, layer, first, count] = load.run;
  const SlotPool& pool = page->pools.host.of(first);
  for (std::int64_t i = 0; i < count; ++i) {
    load.slots[i] = pool.find(page->key(*layer, first + i));
    load.parts[i] = {pool.data(load.slots[i]), static_cast<std::size_t>(layer->stored_bytes(first))};
  }
  load.items_read.file = &page->file();
  load.items_read.offset = page->offset() + layer->item_offset(first);
  load.items_read.parts = std::span(load.parts).first(count);
  if (copies(load.run)) {
    const std::int64_t lead = load.items_read.offset % kSectorBytes;
    load.parts[0] = {load.buffer, static_cast<std::size_t>(
                                      kernels::round_up(lead + count * layer->block_bytes, kSectorBytes))};
    load.items_read.offset -= lead;
    load.items_read.parts = std::span(load.parts).first(1);
  }
  push(load, load.items_read);
  if (first != kRecordItem) gather_checksums(load);
}

// A checksum read by itself needs no check of its own: if it is damaged or misplaced, its block fails.
void Loader::gather_checksums(Load& load) {
  const auto& [page, layer, first, count] = load.run;
  const std::int64_t offset = layer->checksum_offset(first);
  const SlotPool& records = page->pools.host.sketches;
  const Slot record = records.find(page->key(*layer, kRecordItem));
  if (record != kNoSlot && records.ready(record)) {
    std::memcpy(static_cast<std::byte*>(load.checksums.iov_base) + offset % kSectorBytes,
                records.data(record) + offset, count * storage::kChecksumBytes);
    return;
  }
  load.checksums_read.file = &page->file();
  load.checksums_read.offset =
      page->offset() + layer->item_offset(kRecordItem) + offset - offset % kSectorBytes;
  load.checksums_read.parts = {&load.checksums, 1};
  push(load, load.checksums_read);
}

void Loader::push(Load& load, const storage::Read& read) {
  queue_->push(read);
  ++load.reads_left;
  ++outstanding_;
  read_bytes_ += read.size();
}

void Loader::finish(Load& load) {
  SlotPool& pool = load.run.page->pools.host.of(load.run.first);
  for (std::int64_t i = 0; i < load.run.count; ++i) {
    const Slot slot = load.slots[i];
    if (copies(load.run)) {
      const LayerFormat& layer = *load.run.layer;
      const std::int64_t lead = layer.item_offset(load.run.first) % kSectorBytes;
      std::memcpy(pool.data(slot), load.buffer + lead + i * layer.block_bytes, layer.block_bytes);
    }
    if (auto error = load.error ? load.error : verify(load, load.run.first + i, pool.data(slot))) {
      load.run.page->items->damaged = true;
      pool.fail(slot, std::move(error));
    } else {
      pool.publish(slot);
    }
    pool.unpin(slot);
  }
  load.run = {};
  load.error = nullptr;
  idle_.push_back(&load);
}

std::exception_ptr Loader::verify(const Load& load, std::int64_t item, const std::byte* data) const {
  const LayerFormat& layer = *load.run.layer;
  const std::int64_t offset = layer.checksum_offset(item);
  const std::byte* checksum =
      item == kRecordItem ? data + offset
                          : static_cast<const std::byte*>(load.checksums.iov_base) + offset % kSectorBytes;
  const std::uint64_t identity = load.run.page->identity() + layer.first_item + item;
  if (storage::matches_checksum(std::span(data, layer.checked_bytes(item)), identity, checksum))
    return nullptr;
  return std::make_exception_ptr(folder_.damage_error(fmt::format(
      "a {} of layer {} fails its checksum", item == kRecordItem ? "sketch" : "block", layer.index)));
}

}  // namespace longreach::memory
