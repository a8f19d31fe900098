#include "engine/attention/residency.h"

#include <algorithm>

#include "storage/error.h"

namespace longreach {
namespace {

// Reading so many takes about as long as a step on a sequence that is not resident. So a short answer on a
// reopened text waits for little that it does not need, and a long one soon has the faster way.
constexpr int kPagesBroughtAtOnce = 4;

std::int64_t table_items(const memory::PageLayout& layout) {
  return layout.block_count() + std::ssize(layout.layers);
}

}  // namespace

struct ResidentPage {
  ResidentPage(Residency& owner, std::uint64_t page)
      : home(owner), id(page), table(home.free_tables_.back()) {
    home.free_tables_.pop_back();
  }
  ResidentPage(const ResidentPage&) = delete;
  ResidentPage& operator=(const ResidentPage&) = delete;
  ~ResidentPage() {
    home.free_tables_.push_back(table);
    home.pages_.erase(id);
  }

  Residency& home;
  std::uint64_t id;
  const std::byte** table;
  std::vector<memory::Fetch> fetches;  // They hold the pins.
};

Residency::Residency(kernels::Device& device, memory::Tiers& tiers, const memory::PageLayout& layout,
                     std::int64_t most_pages)
    : device_(*device.paged()),
      tiers_(tiers),
      layout_(layout),
      tables_(device.allocate(bytes(layout, most_pages))) {
  for (std::int64_t page = 0; page < most_pages; ++page)
    free_tables_.push_back(tables_.as<const std::byte*>() + page * table_items(layout));
}

std::int64_t Residency::bytes(const memory::PageLayout& layout, std::int64_t most_pages) {
  return most_pages * table_items(layout) * std::int64_t{sizeof(std::byte*)};
}

void Residency::promote(Sequence& sequence, const std::function<void()>& release_idle) {
  if (sequence.is_resident()) return;
  if (!fits(sequence)) release_idle();
  if (!fits(sequence)) return sequence.resident.clear();
  std::vector<std::shared_ptr<const ResidentPage>> added;
  std::vector<kernels::BlockTable> tables;
  for (int brought = 0;
       const memory::Page& page : std::span(sequence.pages).subspan(sequence.resident.size())) {
    std::shared_ptr<const ResidentPage> resident = find(page);
    if (!resident && (tiers_.is_on_device(page) || (!page.damaged() && brought++ < kPagesBroughtAtOnce)))
      resident = pin(page);
    if (!resident) break;
    tables.push_back(added.emplace_back(std::move(resident))->table);
  }
  device_.upload(static_cast<void*>(sequence.memory.pages + sequence.resident.size()),
                 std::as_bytes(std::span(tables)));
  std::ranges::move(added, std::back_inserter(sequence.resident));
}

std::shared_ptr<const ResidentPage> Residency::find(const memory::Page& page) const {
  const auto found = pages_.find(page.id());
  return found != pages_.end() ? found->second.lock() : nullptr;
}

bool Residency::fits(const Sequence& sequence) const {
  return std::ranges::count_if(std::span(sequence.pages).subspan(sequence.resident.size()),
                               [&](const memory::Page& page) { return !pages_.contains(page.id()); }) <=
         std::ssize(free_tables_);
}

std::shared_ptr<const ResidentPage> Residency::pin(const memory::Page& page) try {
  const auto resident = std::make_shared<ResidentPage>(*this, page.id());
  for (std::int64_t layer = 0; layer < std::ssize(layout_.layers); ++layer) {
    std::vector<memory::BlockRequest> requests;
    for (std::int32_t head = 0; head < layout_.layers[layer].kv_heads; ++head) {
      for (std::int32_t block = 0; block < kernels::kPageBlocks; ++block)
        requests.push_back({&page, head, block});
    }
    resident->fetches.push_back(tiers_.fetch_sketches(layer, {&page, 1}));
    resident->fetches.push_back(tiers_.fetch_blocks(layer, requests));
  }
  std::vector<const std::byte*> addresses;
  for (memory::Fetch& fetch : resident->fetches)
    std::ranges::copy(fetch.wait(), std::back_inserter(addresses));
  device_.upload(static_cast<void*>(resident->table), std::as_bytes(std::span(addresses)));
  pages_[page.id()] = resident;
  return resident;
} catch (const storage::StoreError&) {
  return nullptr;  // It is an error only for a step that needs the page.
}

}  // namespace longreach
