#include "memory/tiers.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "memory/loader.h"
#include "memory/page_copy.h"
#include "memory/page_writer.h"
#include "memory/stored_page.h"
#include "memory/uploader.h"

namespace longreach::memory {
namespace {

struct Disk {
  Disk(kernels::Device& device, const PageFormat& format, const TierSizes& sizes,
       const storage::Folder& folder, const storage::Warn& warn)
      : spill(folder,
              {.extent_bytes = format.bytes, .cap_bytes = sizes.spill_bytes, .in_ram = sizes.spills_to_ram}),
        writer(device, folder, format.bytes, sizes.unfinished_writes),
        loader(format, folder, warn) {}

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

// Pins every request that is present. This comes before any miss gets a slot, so that a fetch never evicts
// what it needs.
template <class Requests>
std::vector<Miss> pin_hits(const LayerFormat& layer, Pins& pins, const Requests& request) {
  const std::size_t count = pins.slots().size();
  std::vector<Miss> misses;
  for (std::size_t place = 0; place < count; ++place) {
    const Request wanted = request(place);
    const Key key = (*wanted.page)->key(layer, wanted.item);
    if (pins.pin(place, key)) continue;
    if (misses.empty()) misses.reserve(count - place);
    misses.push_back({key, place, wanted});
  }
  std::ranges::sort(misses, {}, &Miss::key);
  return misses;
}

Tier make_tier(kernels::Device& device, Side side, std::int64_t blocks, std::int64_t sketches,
               SlotBytes bytes, bool evicts) {
  return {{device, side, blocks, bytes.block, evicts ? Eviction::kLeastRecent : Eviction::kNever},
          {device, side, sketches, bytes.sketch, evicts ? Eviction::kCyclic : Eviction::kNever}};
}

}  // namespace

TierStats& TierStats::operator+=(const TierStats& other) {
  using Counts = std::array<std::int64_t, sizeof(TierStats) / sizeof(std::int64_t)>;
  auto sums = std::bit_cast<Counts>(*this);
  std::ranges::transform(sums, std::bit_cast<Counts>(other), sums.begin(), std::plus());
  return *this = std::bit_cast<TierStats>(sums);
}

bool Page::damaged() const { return stored_->items->damaged; }

bool Page::not_finite() const { return stored_->not_finite; }

std::uint64_t Page::id() const { return stored_->first_key; }

struct Fetch::State {
  Pins pins;
  // What fills its slots: the uploads up to a ticket, or else the loader, or else nothing.
  Uploader* uploader = nullptr;
  std::int64_t ticket = 0;
  Loader* loader = nullptr;
  std::vector<const std::byte*> addresses;
};

Fetch::Fetch() = default;
Fetch::Fetch(Fetch&&) noexcept = default;
Fetch& Fetch::operator=(Fetch&&) noexcept = default;
Fetch::~Fetch() = default;

std::span<const std::byte* const> Fetch::wait() {
  if (!state_) return {};
  const SlotPool& pool = state_->pins.pool();
  if (state_->uploader != nullptr) state_->uploader->send_through(state_->ticket);
  for (const Slot slot : state_->pins.slots()) {
    const std::exception_ptr error =
        state_->loader != nullptr ? state_->loader->await(pool, slot) : pool.error(slot);
    if (error) std::rethrow_exception(error);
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
               make_tier(device, Side::kHost, sizes.block_slots, sizes.sketch_slots, format.host_slot,
                         sizes.spill_bytes > 0 || sizes.device.hold_all),
               make_tier(device, Side::kDevice, sizes.device.blocks, sizes.device.sketches,
                         format.device_slot, !sizes.device.hold_all),
               sizes.spill_bytes > 0 && sizes.device.blocks > 0 && !sizes.device.hold_all},
        not_finite_(device.allocate_host(sizes.unfinished_writes * sizeof(std::int32_t))) {
    if (sizes.disk_bytes() > 0) {
      folder.prepare(warn);
      disk_.emplace(device, format, sizes, folder, warn);
    }
    if (!device.shares_host_memory()) uploader_.emplace(device, pools_, loader());
    pools_.most_idle = uploader_ ? 0 : sizes.idle_pages;
    // The first question on a reopened context reads every sketch, and would wait for the memory to put it
    // in. Beside a GPU, pinning brings it.
    if (sizes.kept_bytes > 0 && !uploader_ && !sizes.lazy) pools_.host.sketches.prefault();
  }

  const LayerFormat& layer(std::int64_t index) const {
    require_index(index, std::ssize(pools_.format.layers), "layer");
    return pools_.format.layers[index];
  }

  std::shared_ptr<StoredPage> open(std::shared_ptr<storage::Chain> chain, std::int64_t index) {
    if (sizes_.kept_bytes == 0) throw std::invalid_argument("these tiers have no room for a chain");
    require_index(index, chain->size(), "page");
    std::shared_ptr<PageItems> items =
        pools_.most_idle > 0 ? shared_items(chain->identity(index)) : new_items();
    return std::make_shared<StoredPage>(std::move(items), std::move(chain), index);
  }

  std::shared_ptr<StoredPage> add(const std::byte* blocks, const std::byte* sketches,
                                  const std::int32_t* not_finite) {
    finish_all_but(sizes_.unfinished_writes - 1);
    auto page = std::make_shared<StoredPage>(new_items());
    if (disk_ && sizes_.spill_bytes > 0) {
      disk_->loader.drain();  // Abandoned reads hold on to extents.
      page->extent = disk_->spill.allocate();
    }
    write(page, blocks, sketches, not_finite);
    return page;
  }

  void write(const std::shared_ptr<StoredPage>& handle, const std::byte* blocks, const std::byte* sketches,
             const std::int32_t* not_finite) {
    StoredPage& page = own(handle);
    const bool is_copying = std::ranges::count(copying_, handle, &PageCopy::page) > 0;
    finish_all_but(is_copying ? 0 : sizes_.unfinished_writes - 1);
    // Abandoned reads, and uploads, hold on to slots.
    if (disk_) disk_->loader.drain();
    if (uploader_) uploader_->drain();
    page.items->forget();
    const PageFormat& format = pools_.format;
    drop_idle_for(pools_.host.blocks, format.items - std::ssize(format.layers));
    drop_idle_for(pools_.host.sketches, std::ssize(format.layers));
    if (sizes_.spill_bytes == 0) {
      const Tier& home = sizes_.device.hold_all ? pools_.device : pools_.host;
      require_slots(home.blocks, format.items - std::ssize(format.layers));
      require_slots(home.sketches, std::ssize(format.layers));
    }
    const bool to_disk = disk_ && (page.chain || sizes_.spill_bytes > 0);
    if (to_disk && page.chain) page.chain->check();
    std::int32_t& verdict = not_finite_of(finished_ + std::ssize(copying_)) = 0;
    const kernels::Copy flag{reinterpret_cast<std::byte*>(&verdict),
                             reinterpret_cast<const std::byte*>(not_finite),
                             not_finite != nullptr ? sizeof *not_finite : 0};
    copying_.emplace_back(device_, handle, PageCopy::Source{blocks, sketches, flag}, !sizes_.device.hold_all,
                          to_disk ? disk_->writer.stage() : nullptr);
    page.items->damaged = false;
    if (!uploader_) finish_writes();
  }

  void finish_writes() { finish_all_but(0); }

  void pin_memory() { pools_.host.pin_slabs(device_); }

  void flush() {
    finish_writes();
    if (disk_) disk_->writer.flush();
  }

  void settle() {
    finish_writes();
    if (!disk_) return;
    disk_->writer.drain();
    disk_->loader.drain();
  }

  bool is_on_device(const StoredPage& page) {
    for (const LayerFormat& layer : pools_.format.layers) {
      for (std::int64_t item = 0; item < layer.items(); ++item) {
        if (pools_.device.of(item).find(page.key(layer, item)) == kNoSlot) return false;
      }
    }
    return true;
  }

  // `request(i)` gives the i-th of `count` items, which are all of the kind of `item`: records, or blocks.
  template <class Requests>
  Fetch fetch(const LayerFormat& layer, std::int64_t item, std::size_t count, const Requests& request) {
    SlotPool& pool = (uploader_ ? pools_.device : pools_.host).of(item);
    Fetch fetch;
    fetch.state_ = std::make_unique<Fetch::State>(Fetch::State{{pool, count}});
    Fetch::State& state = *fetch.state_;
    if (uploader_) {
      const std::vector<Miss> misses = pin_hits(layer, state.pins, request);
      if (!misses.empty()) upload(*uploader_, layer, misses, state.pins);
      if (item != kRecordItem) {
        counts_.device_hits += static_cast<std::int64_t>(count - misses.size());
        counts_.device_misses += std::ssize(misses);
      }
      state.uploader = &*uploader_;
      state.ticket = uploader_->ticket();
    } else {
      bring_to_host(layer, item, state.pins, request);
      state.loader = loader();
    }
    const std::int64_t offset = uploader_ ? 0 : layer.payload_offset(item);
    state.addresses.reserve(count);
    for (const Slot slot : state.pins.slots()) state.addresses.push_back(pool.data(slot) + offset);
    return fetch;
  }

  TierStats stats() const {
    const auto& [format, host, device, exclusive, kept_pages, most_idle, by_identity, idle] = pools_;
    TierStats stats = counts_;
    stats.ram_bytes = host.used_bytes();
    stats.ram_capacity = host.capacity_bytes();
    stats.device_bytes = device.used_bytes();
    stats.device_capacity = device.capacity_bytes();
    if (disk_) {
      stats.disk_bytes = disk_->spill.used_bytes() + kept_pages * (storage::kPageHeaderBytes + format.bytes);
      stats.disk_capacity = sizes_.disk_bytes();
      stats.disk_read_bytes = disk_->loader.read_bytes();
    }
    return stats;
  }

  StoredPage& own(const std::shared_ptr<StoredPage>& page) const {
    if (page == nullptr || &page->pools != &pools_) throw std::invalid_argument("not a page of these tiers");
    return *page;
  }

 private:
  Loader* loader() { return disk_ ? &disk_->loader : nullptr; }

  std::int32_t& not_finite_of(std::int64_t write) {
    return not_finite_.as<std::int32_t>()[write % sizes_.unfinished_writes];
  }

  void finish_all_but(std::int64_t latest) {
    for (; std::ssize(copying_) > latest; copying_.pop_front()) {
      PageCopy& copy = copying_.front();
      copy.finish();
      copy.page()->not_finite = not_finite_of(finished_++) != 0;
      if (copy.is_staged()) disk_->writer.write(copy.page()->not_finite ? nullptr : copy.page());
    }
  }

  std::shared_ptr<PageItems> new_items(std::optional<std::uint64_t> identity = {}) {
    return std::make_shared<PageItems>(pools_, std::exchange(next_key_, next_key_ + pools_.format.items),
                                       identity);
  }

  std::shared_ptr<PageItems> shared_items(std::uint64_t identity) {
    std::weak_ptr<PageItems>& known = pools_.by_identity[identity];
    std::shared_ptr<PageItems> items = known.lock();
    if (!items) known = items = new_items(identity);
    std::erase(pools_.idle, items);
    return items;
  }

  // So that an idle page never costs one in use its slots.
  void drop_idle_for(const SlotPool& pool, std::int64_t needed) {
    while (pool.free_slots() < needed && !pools_.idle.empty()) pools_.idle.pop_front();
  }

  void require_slots(const SlotPool& pool, std::int64_t needed) const {
    if (needed <= pool.claimable()) return;
    const bool on_device = &pool == &pools_.device.blocks || &pool == &pools_.device.sketches;
    const bool blocks = &pool == &pools_.device.blocks || &pool == &pools_.host.blocks;
    throw CapacityError(
        fmt::format("the {} cache has {} of its {} slots to spare, and needs {}\nRaise {}{}.",
                    blocks ? "block" : "sketch", pool.claimable(), pool.capacity(), needed,
                    on_device ? "--gpu-memory" : "--ram",
                    sizes_.spill_bytes > 0 || on_device ? "" : ", or give the store room with --disk"));
  }

  // Gives every miss of the device a slot there, and queues the copies that will fill them from the host's.
  void upload(Uploader& uploader, const LayerFormat& layer, std::span<const Miss> misses, Pins& pins) {
    finish_writes();
    std::vector<Miss> distinct;
    std::ranges::unique_copy(misses, std::back_inserter(distinct), {}, &Miss::key);
    // Abandoned uploads hold on to slots.
    if (std::ssize(distinct) > pins.pool().claimable()) uploader.send_through(uploader.ticket());
    require_slots(pins.pool(), std::ssize(distinct));

    const std::int64_t item = distinct.front().request.item;
    Upload upload{{pools_.host.of(item), distinct.size()},
                  {pins.pool(), distinct.size()},
                  layer.payload_offset(item),
                  layer.payload_bytes(item),
                  Demotions(pools_)};
    bring_to_host(layer, item, upload.from, [&](std::size_t i) { return distinct[i].request; });
    for (std::size_t i = 0; i < distinct.size(); ++i) {
      if (item != kRecordItem) upload.demotions.before_claim();
      upload.to.claim(i, distinct[i].key);
    }
    for (const Miss& miss : misses) pins.pin(miss.place, miss.key);
    counts_.uploaded_bytes += std::ssize(distinct) * upload.size;
    uploader.add(std::move(upload));
  }

  // Pins a slot of the host for every request, and starts reading those that were absent.
  template <class Requests>
  void bring_to_host(const LayerFormat& layer, std::int64_t item, Pins& pins, const Requests& request) {
    const std::vector<Miss> misses = pin_hits(layer, pins, request);
    const std::int64_t loaded = disk_ && !misses.empty() ? load(*disk_, layer, misses, pins) : 0;
    (item == kRecordItem ? counts_.sketch_misses : counts_.misses) += loaded;
    (item == kRecordItem ? counts_.sketch_hits : counts_.hits) += std::ssize(pins.slots()) - loaded;
  }

  // Gives every miss a slot and starts filling it. Returns the number of distinct items.
  std::int64_t load(Disk& disk, const LayerFormat& layer, std::span<const Miss> misses, Pins& pins) {
    disk.writer.poll();
    std::int64_t distinct = 0;
    for (std::size_t i = 0; i < misses.size(); ++i) {
      disk.writer.check(**misses[i].request.page);
      if (i == 0 || misses[i].key != misses[i - 1].key) ++distinct;
    }
    // The device may still have to read a slot. An upload pins its own; the CPU's operations do not.
    if (uploader_) {
      uploader_->free_slots(pins.pool(), distinct);
    } else {
      device_.record(kernels::Stream::kCompute)->synchronize();
    }
    drop_idle_for(pins.pool(), distinct);
    if (distinct > pins.pool().claimable()) disk.loader.drain();  // Abandoned reads hold on to slots.
    drop_idle_for(pins.pool(), distinct);  // And to their pages, which may be idle now.
    require_slots(pins.pool(), distinct);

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
  kernels::Buffer not_finite_;  // A flag for each unfinished write.
  std::optional<Disk> disk_;    // After the pools, which its reads fill and its pages leave.
  std::optional<Uploader> uploader_;
  std::deque<PageCopy> copying_;
  std::int64_t finished_ = 0;
  Key next_key_ = 0;
  TierStats counts_;
};

Tiers::Tiers(kernels::Device& device, const PageLayout& layout, TierSizes sizes, storage::Folder& folder,
             const storage::Warn& warn) {
  if (sizes.spill_bytes < 0 || sizes.kept_bytes < 0)
    throw std::invalid_argument("the store's cap is negative");
  state_ = std::make_unique<State>(device, PageFormat(layout), sizes, folder, warn);
}

Tiers::~Tiers() = default;

Page Tiers::add(const std::byte* blocks, const std::byte* sketches, const std::int32_t* not_finite) {
  return Page(state_->add(blocks, sketches, not_finite));
}

Page Tiers::open(std::shared_ptr<storage::Chain> chain, std::int64_t index) {
  return Page(state_->open(std::move(chain), index));
}

void Tiers::hand_over(const Page& page, std::shared_ptr<storage::Chain> chain) {
  state_->own(page.stored_).join(std::move(chain));
}

void Tiers::write(const Page& page, const std::byte* blocks, const std::byte* sketches,
                  const std::int32_t* not_finite) {
  state_->write(page.stored_, blocks, sketches, not_finite);
}

void Tiers::finish_writes() { state_->finish_writes(); }

void Tiers::pin_memory() { state_->pin_memory(); }

bool Tiers::is_on_device(const Page& page) const { return state_->is_on_device(state_->own(page.stored_)); }

void Tiers::flush() { state_->flush(); }

void Tiers::settle() { state_->settle(); }

Fetch Tiers::fetch_blocks(std::int64_t layer, std::span<const BlockRequest> requests) {
  const LayerFormat& format = state_->layer(layer);
  return state_->fetch(format, kFirstBlockItem, requests.size(), [&](std::size_t i) {
    const auto& [page, head, block] = requests[i];
    if (page == nullptr) throw std::invalid_argument("a block request names no page");
    require_index(head, format.blocks / kernels::kPageBlocks, "KV head");
    require_index(block, kernels::kPageBlocks, "block");
    state_->own(page->stored_);
    return Request{&page->stored_, kFirstBlockItem + head * kernels::kPageBlocks + block};
  });
}

Fetch Tiers::fetch_sketches(std::int64_t layer, std::span<const Page> pages) {
  return state_->fetch(state_->layer(layer), kRecordItem, pages.size(), [&](std::size_t i) {
    state_->own(pages[i].stored_);
    return Request{&pages[i].stored_, kRecordItem};
  });
}

TierStats Tiers::stats() const { return state_->stats(); }

std::int64_t tier_ram_bytes(const PageLayout& layout, const TierSizes& sizes, std::int64_t pages) {
  // With the shared pointers' counts and the allocator's headers, one handle, and its place in a free list.
  constexpr std::int64_t kPerPage =
      sizeof(StoredPage) + sizeof(PageItems) + 64 + sizeof(Page) + 2 * sizeof(std::int64_t);
  constexpr std::int64_t kPerIdentity = 64;  // A node of a map.
  constexpr std::int64_t kPerRequest = sizeof(Slot) + sizeof(std::byte*);
  constexpr std::int64_t kPerMiss = sizeof(Miss);
  constexpr std::int64_t kPerAddedItem = 5 * (sizeof(kernels::Copy) + sizeof(Slot));
  // The touched parts of the threads' stacks and heaps, the ring, and small objects.
  constexpr std::int64_t kFixed = std::int64_t{1} << 20;

  const PageFormat format(layout);
  const std::int64_t slots = sizes.block_slots + sizes.sketch_slots;
  std::int64_t bytes = sizes.block_slots * format.host_slot.block +
                       sizes.sketch_slots * format.host_slot.sketch + 2 * slots * kPerRequest +
                       sizes.unfinished_writes * format.items * kPerAddedItem + pages * kPerPage + kFixed;
  for (const std::int64_t count :
       {sizes.block_slots, sizes.sketch_slots, sizes.device.blocks, sizes.device.sketches})
    bytes += SlotPool::index_bytes(count);
  if (sizes.idle_pages > 0) bytes += pages * kPerIdentity + sizes.idle_pages * (kPerPage + kPerIdentity);
  if (sizes.device.blocks > 0) bytes += 2 * slots * (2 * sizeof(Slot) + kPerMiss);
  // A resident page has two fetches for each layer.
  constexpr std::int64_t kPerFetch = 192;
  bytes +=
      sizes.device.resident_pages * (format.items * kPerRequest + 2 * std::ssize(format.layers) * kPerFetch);
  if (sizes.disk_bytes() == 0) return bytes;
  return bytes + PageWriter::ram_bytes(format.bytes, sizes.unfinished_writes) +
         Loader::ram_bytes(format, slots) + 2 * slots * kPerMiss + sizes.spill_bytes -
         sizes.spill_disk_bytes();
}

}  // namespace longreach::memory
