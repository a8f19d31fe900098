#include "memory/tiers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "memory/loader.h"
#include "memory/page_writer.h"
#include "memory/stored_page.h"

namespace longreach::memory {
namespace {

struct Disk {
  Disk(kernels::Device& device, std::int64_t page_bytes, std::int64_t spill_bytes,
       const storage::Folder& folder, const storage::Warn& warn)
      : spill(folder, {.extent_bytes = page_bytes, .cap_bytes = spill_bytes}),
        writer(device, folder, page_bytes),
        loader(folder, warn) {}

  storage::Spill spill;
  PageWriter writer;
  Loader loader;
};

// One item of the layer that is being fetched.
struct Request {
  const std::shared_ptr<StoredPage>* page;
  std::int64_t item;
};

struct Miss {
  Key key;
  std::size_t place;  // In its fetch.
  Request request;
};

void require_index(std::int64_t index, std::int64_t count, std::string_view name) {
  if (index < 0 || index >= count) [[unlikely]] {
    throw std::out_of_range(fmt::format("{}: expected 0 to {}, found {}", name, count - 1, index));
  }
}

}  // namespace

bool Page::damaged() const { return stored_->damaged; }

struct Fetch::State {
  State(SlotPool& pool, Loader* source, std::size_t count)
      : pins(pool, count), loader(source), addresses(count) {}

  Pins pins;
  Loader* loader;
  std::vector<const std::byte*> addresses;
};

Fetch::Fetch() = default;
Fetch::Fetch(Fetch&&) noexcept = default;
Fetch& Fetch::operator=(Fetch&&) noexcept = default;
Fetch::~Fetch() = default;

std::span<const std::byte* const> Fetch::wait() {
  if (!state_) return {};
  const SlotPool& pool = state_->pins.pool();
  for (const Slot slot : state_->pins.slots()) {
    while (pool.filling(slot)) state_->loader->step();
    if (const std::exception_ptr error = pool.error(slot)) std::rethrow_exception(error);
  }
  return state_->addresses;
}

class Tiers::State {
 public:
  State(kernels::Device& device, const PageFormat& format, TierSizes sizes, storage::Folder& folder,
        const storage::Warn& warn)
      : device_(device),
        sizes_(sizes),
        pools_{format,
               {device, sizes.block_slots, format.block_slot_bytes,
                sizes.spill_bytes > 0 ? Eviction::kLeastRecent : Eviction::kNever},
               {device, sizes.sketch_slots, format.sketch_slot_bytes,
                sizes.spill_bytes > 0 ? Eviction::kCyclic : Eviction::kNever}} {
    if (sizes.disk_bytes() == 0) return;
    folder.prepare(warn);
    disk_.emplace(device, format.bytes, sizes.spill_bytes, folder, warn);
    // The first question on a reopened context reads every sketch, and would wait for the memory to put it
    // in.
    if (sizes.kept_bytes > 0) pools_.sketches.prefault();
  }

  const LayerFormat& layer(std::int64_t index) const {
    require_index(index, std::ssize(pools_.format.layers), "layer");
    return pools_.format.layers[index];
  }

  std::shared_ptr<StoredPage> open(std::shared_ptr<storage::Chain> chain, std::int64_t index) {
    if (sizes_.kept_bytes == 0) throw std::invalid_argument("these tiers have no room for a chain");
    require_index(index, chain->size(), "page");
    return std::make_shared<StoredPage>(pools_, take_keys(), std::move(chain), index);
  }

  std::shared_ptr<StoredPage> add(const std::byte* blocks, const std::byte* sketches) {
    auto page = std::make_shared<StoredPage>(pools_, take_keys());
    if (disk_ && sizes_.spill_bytes > 0) {
      disk_->loader.drain();  // Abandoned reads hold on to extents.
      page->extent = disk_->spill.allocate();
    }
    write(page, blocks, sketches);
    return page;
  }

  void write(const std::shared_ptr<StoredPage>& handle, const std::byte* blocks, const std::byte* sketches) {
    StoredPage& page = own(handle);
    if (disk_) disk_->loader.drain();  // Abandoned reads hold on to slots.
    page.forget();
    if (sizes_.spill_bytes == 0) {
      const PageFormat& format = pools_.format;
      require_slots(pools_.blocks, format.items - std::ssize(format.layers));
      require_slots(pools_.sketches, std::ssize(format.layers));
    }
    if (disk_ && (page.chain || sizes_.spill_bytes > 0)) {
      if (page.chain) page.chain->check();
      copy_in(page, blocks, sketches, disk_->writer.stage());
      disk_->writer.write(handle);
    } else {
      copy_in(page, blocks, sketches, nullptr);
    }
    page.damaged = false;
  }

  void flush() {
    if (disk_) disk_->writer.flush();
  }

  void settle() {
    if (!disk_) return;
    disk_->writer.drain();
    disk_->loader.drain();
  }

  // `request(i)` gives the i-th of `count` items, all of one kind: records, or blocks.
  template <class Requests>
  Fetch fetch(const LayerFormat& layer, bool records, std::size_t count, Requests request) {
    SlotPool& pool = records ? pools_.sketches : pools_.blocks;
    Fetch fetch;
    fetch.state_ = std::make_unique<Fetch::State>(pool, disk_ ? &disk_->loader : nullptr, count);
    Pins& pins = fetch.state_->pins;

    // Every hit is pinned before any miss is given a slot, so a fetch never evicts what it needs.
    std::vector<Miss> misses;
    for (std::size_t place = 0; place < count; ++place) {
      const Request wanted = request(place);
      const Key key = own(*wanted.page).key(layer, wanted.item);
      if (pins.pin(place, key)) continue;
      if (misses.empty()) misses.reserve(count - place);
      misses.push_back({key, place, wanted});
    }
    const std::int64_t loaded = disk_ && !misses.empty() ? load(*disk_, layer, misses, pins) : 0;
    (records ? counts_.sketch_misses : counts_.misses) += loaded;
    (records ? counts_.sketch_hits : counts_.hits) += static_cast<std::int64_t>(count) - loaded;

    const std::int64_t offset = records ? layer.sketches_offset() : 0;
    for (std::size_t place = 0; place < count; ++place) {
      fetch.state_->addresses[place] = pool.data(pins.slots()[place]) + offset;
    }
    return fetch;
  }

  TierStats stats() const {
    const auto& [format, blocks, sketches, kept_pages] = pools_;
    TierStats stats = counts_;
    stats.ram_bytes = blocks.used() * format.block_slot_bytes + sketches.used() * format.sketch_slot_bytes;
    stats.ram_capacity =
        blocks.capacity() * format.block_slot_bytes + sketches.capacity() * format.sketch_slot_bytes;
    if (disk_) {
      stats.disk_bytes = disk_->spill.used_bytes() + kept_pages * (storage::kPageHeaderBytes + format.bytes);
      stats.disk_capacity = sizes_.disk_bytes();
      stats.disk_read_bytes = disk_->loader.read_bytes();
    }
    return stats;
  }

 private:
  StoredPage& own(const std::shared_ptr<StoredPage>& page) const {
    if (page == nullptr || &page->pools != &pools_) throw std::invalid_argument("not a page of these tiers");
    return *page;
  }

  Key take_keys() { return std::exchange(next_key_, next_key_ + pools_.format.items); }

  void require_slots(const SlotPool& pool, std::int64_t needed) const {
    if (needed <= pool.claimable()) return;
    throw CapacityError(
        fmt::format("the {} cache has {} of its {} slots to spare, and needs {}\nRaise --ram{}.",
                    &pool == &pools_.blocks ? "block" : "sketch", pool.claimable(), pool.capacity(), needed,
                    sizes_.spill_bytes > 0 ? "" : ", or give the store room with --disk"));
  }

  // Copies a page into as many slots as are to be had, and lays it out for the disk in `staged`, if any.
  void copy_in(const StoredPage& page, const std::byte* blocks, const std::byte* sketches,
               std::byte* staged) {
    const PageFormat& format = pools_.format;
    Pins block_pins(pools_.blocks, format.items);
    Pins record_pins(pools_.sketches, format.items);
    std::vector<kernels::Copy> copies;
    copies.reserve(2 * format.items);
    for (const LayerFormat& layer : format.layers) {
      const auto place = [&](Pins& pins, std::int64_t item, std::int64_t offset, const std::byte*& from,
                             std::size_t size) {
        if (staged != nullptr) copies.push_back({staged + layer.item_offset(item) + offset, from, size});
        if (pins.pool().claimable() > 0) {
          const Slot slot = pins.claim(layer.first_item + item, page.key(layer, item));
          copies.push_back({pins.pool().data(slot) + offset, from, size});
        }
        from += size;
      };
      place(record_pins, kRecordItem, layer.sketches_offset(), sketches, layer.sketches_bytes);
      for (std::int64_t item = kFirstBlockItem; item < layer.items(); ++item) {
        place(block_pins, item, 0, blocks, layer.block_bytes);
      }
    }
    // On the compute stream, the copies follow both the page's making and every reader of an evicted slot.
    device_.copy(copies, kernels::Stream::kCompute);
    device_.record(kernels::Stream::kCompute)->synchronize();

    if (staged != nullptr) {
      format.seal(staged, page.identity());
      for (const LayerFormat& layer : format.layers) {
        const Slot slot = record_pins.slots()[layer.first_item + kRecordItem];
        if (slot == kNoSlot) continue;
        std::memcpy(pools_.sketches.data(slot), staged + layer.item_offset(kRecordItem),
                    layer.sketches_offset());
      }
    }
    block_pins.publish();
    record_pins.publish();
  }

  // Gives every miss a slot and starts filling it. Returns the number of distinct items.
  std::int64_t load(Disk& disk, const LayerFormat& layer, std::span<Miss> misses, Pins& pins) {
    std::ranges::sort(misses, {}, &Miss::key);
    disk.writer.poll();
    std::int64_t distinct = 0;
    for (std::size_t i = 0; i < misses.size(); ++i) {
      disk.writer.check(**misses[i].request.page);
      if (i == 0 || misses[i].key != misses[i - 1].key) ++distinct;
    }
    if (distinct > pins.pool().claimable()) disk.loader.drain();  // Abandoned reads hold on to slots.
    require_slots(pins.pool(), distinct);

    // Queued operations may still read the slots that are about to be taken.
    device_.record(kernels::Stream::kCompute)->synchronize();
    for (const auto& [key, place, request] : misses) {
      if (pins.pin(place, key)) continue;
      const Slot slot = pins.claim(place, key);
      if (const std::byte* staged = (*request.page)->staged) {
        std::memcpy(pins.pool().data(slot), staged + layer.item_offset(request.item),
                    layer.stored_bytes(request.item));
        pins.pool().publish(slot);
      } else {
        disk.loader.add(*request.page, layer, request.item);
      }
    }
    disk.loader.submit();
    return distinct;
  }

  kernels::Device& device_;
  TierSizes sizes_;
  Pools pools_;
  std::optional<Disk> disk_;  // After the pools, which its reads fill and its pages leave.
  Key next_key_ = 0;
  TierStats counts_;
};

Tiers::Tiers(kernels::Device& device, const PageLayout& layout, TierSizes sizes, storage::Folder& folder,
             const storage::Warn& warn) {
  if (!device.shares_host_memory()) {
    throw std::invalid_argument(fmt::format("{} cannot read the host memory of the tiers", device.name()));
  }
  if (sizes.spill_bytes < 0 || sizes.kept_bytes < 0)
    throw std::invalid_argument("the store's cap is negative");
  state_ = std::make_unique<State>(device, PageFormat(layout), sizes, folder, warn);
}

Tiers::~Tiers() = default;

Page Tiers::add(const std::byte* blocks, const std::byte* sketches) {
  return Page(state_->add(blocks, sketches));
}

Page Tiers::open(std::shared_ptr<storage::Chain> chain, std::int64_t index) {
  return Page(state_->open(std::move(chain), index));
}

void Tiers::write(const Page& page, const std::byte* blocks, const std::byte* sketches) {
  state_->write(page.stored_, blocks, sketches);
}

void Tiers::flush() { state_->flush(); }

void Tiers::settle() { state_->settle(); }

Fetch Tiers::fetch_blocks(std::int64_t layer, std::span<const BlockRequest> requests) {
  const LayerFormat& format = state_->layer(layer);
  return state_->fetch(format, false, requests.size(), [&](std::size_t i) {
    const auto& [page, head, block] = requests[i];
    if (page == nullptr) throw std::invalid_argument("a block request names no page");
    require_index(head, format.blocks / kernels::kPageBlocks, "KV head");
    require_index(block, kernels::kPageBlocks, "block");
    return Request{&page->stored_, kFirstBlockItem + head * kernels::kPageBlocks + block};
  });
}

Fetch Tiers::fetch_sketches(std::int64_t layer, std::span<const Page> pages) {
  return state_->fetch(state_->layer(layer), true, pages.size(), [&](std::size_t i) {
    return Request{&pages[i].stored_, kRecordItem};
  });
}

TierStats Tiers::stats() const { return state_->stats(); }

std::int64_t tier_ram_bytes(const PageLayout& layout, const TierSizes& sizes, std::int64_t pages) {
  // With the shared pointer's counts and the allocator's header, one handle, and its place in a free list.
  constexpr std::int64_t kPerPage = sizeof(StoredPage) + 32 + sizeof(Page) + 2 * sizeof(std::int64_t);
  constexpr std::int64_t kPerRequest = sizeof(Slot) + sizeof(std::byte*);
  constexpr std::int64_t kPerMiss = sizeof(Miss);
  constexpr std::int64_t kPerAddedItem = 2 * (sizeof(kernels::Copy) + sizeof(Slot));
  // The touched parts of the threads' stacks and heaps, the ring, and small objects.
  constexpr std::int64_t kFixed = std::int64_t{1} << 20;

  const PageFormat format(layout);
  const std::int64_t slots = sizes.block_slots + sizes.sketch_slots;
  const std::int64_t host = SlotPool::ram_bytes(sizes.block_slots, format.block_slot_bytes) +
                            SlotPool::ram_bytes(sizes.sketch_slots, format.sketch_slot_bytes) +
                            2 * slots * kPerRequest + format.items * kPerAddedItem + pages * kPerPage +
                            kFixed;
  if (sizes.disk_bytes() == 0) return host;
  return host + PageWriter::ram_bytes(format.bytes) + Loader::ram_bytes(slots) + 2 * slots * kPerMiss;
}

}  // namespace longreach::memory
