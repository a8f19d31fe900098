#include "memory/page_writer.h"

#include <system_error>
#include <utility>

namespace longreach::memory {

PageWriter::PageWriter(kernels::Device& device, const storage::Folder& folder, std::int64_t page_bytes,
                       std::int64_t staged)
    : folder_(folder), page_bytes_(page_bytes), free_(buffer_count(staged)) {
  for (Staging& staging : free_)
    staging.buffer = device.allocate_host(storage::kPageHeaderBytes + page_bytes);
}

std::byte* PageWriter::stage() {
  poll();
  if (free_.empty()) retire_oldest();
  report();
  staged_.push_back(std::move(free_.back()));
  free_.pop_back();
  return staged_.back().body();
}

// A page may go while its write is queued. Writes keep their order, so the next owner of its extent wins.
void PageWriter::write(const std::shared_ptr<StoredPage>& page) {
  if (page && queue_.size() == storage::WriteQueue::kDepth) retire_oldest();
  Staging& staging = page ? queued_.emplace_back(std::move(staged_.front()))
                          : free_.emplace_back(std::move(staged_.front()));
  staged_.pop_front();
  if (!page) return;
  staging.page = page;
  page->staged = staging.body();
  page->write_errno = 0;
  const std::span<std::byte> slot(staging.buffer.data(), storage::kPageHeaderBytes + page_bytes_);
  if (page->chain) {
    queue_.push([chain = page->chain, index = page->index, slot] { return chain->write(index, slot); });
  } else {
    queue_.push([&file = page->file(), offset = page->offset(), slot] {
      return file.try_write(slot.subspan(storage::kPageHeaderBytes), offset);
    });
  }
}

void PageWriter::flush() {
  drain();
  report();
}

void PageWriter::drain() {
  while (queue_.size() > 0) retire_oldest();
}

void PageWriter::poll() {
  while (queue_.ready()) retire_oldest();
}

void PageWriter::check(const StoredPage& page) const {
  if (page.write_errno != 0) throw folder_.write_error({page.write_errno, std::generic_category()});
}

void PageWriter::retire_oldest() {
  const std::error_code error = queue_.pop();
  Staging& staging = free_.emplace_back(std::move(queued_.front()));
  queued_.pop_front();
  // If the page has been queued again, it is that write's outcome that counts.
  const std::shared_ptr<StoredPage> page = std::exchange(staging.page, {}).lock();
  if (page && page->staged == staging.body()) {
    page->staged = nullptr;
    page->write_errno = error.value();
    if (error && unreported_.expired()) unreported_ = page;
  }
}

void PageWriter::report() {
  if (const std::shared_ptr<StoredPage> page = std::exchange(unreported_, {}).lock()) check(*page);
}

}  // namespace longreach::memory
