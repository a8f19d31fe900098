#include "engine/executor/kept_weights.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>
#include <vector>

#include "engine/executor/engine_impl.h"
#include "storage/marker.h"

namespace longreach::executor {
namespace {

using storage::kWeightsChunkBytes;

static_assert(kWeightsChunkBytes == memory::kHugePageBytes);

// A short command ends within this, and never pays for memory of its own. A long one gets huge pages on any
// file system, which no other program's reading can evict.
constexpr std::chrono::seconds kMappedTime{30};
// More would only wait for the memory or the disk.
constexpr int kMostCheckingThreads = 8;

}  // namespace

KeptWeights::KeptWeights(const storage::Folder& folder, std::span<std::byte> memory, std::string model,
                         std::string form, int threads)
    : folder_(folder),
      memory_(memory),
      threads_(std::min(threads, kMostCheckingThreads)),
      label_{std::move(model), std::move(form)} {}

KeptWeights::~KeptWeights() {
  background_ = {};
  if (std::uncaught_exceptions() == 0) write({});
}

std::optional<storage::Digest> KeptWeights::restore(
    std::span<const models::TensorList* const> lists, const models::TensorFiles& tensors,
    kernels::Device& device, const std::function<void(const models::Loaded&)>& report) {
  files_ = tensors.identity();
  storage::Hasher key;
  key.add(kArithmeticVersion, memory_.size()).add(files_).add(tensors.sample());
  for (const models::TensorList* list : lists) {
    models::describe_loading(*list, tensors, device, memory_.data(),
                             [&](std::span<const std::byte> bytes) { key.add_bytes(bytes); });
  }
  label_.key = key.digest();

  const std::shared_ptr<const storage::File> file = find();
  if (!file) return std::nullopt;
  restored_ = read(file, report);
  if (restored_) return label_.checkpoint;
  damaged_ = true;
  mapped_.reset();
  memory::reset_pages(memory_);
  return std::nullopt;
}

// Also completes the label.
std::shared_ptr<const storage::File> KeptWeights::find() try {
  storage::read_marker(folder_);  // A store of a newer format is left alone.
  std::optional<storage::File> file =
      storage::File::open_if_present(folder_, storage::weights_name(label_.id()), O_RDONLY);
  const std::optional<storage::WeightsLabel> found = file ? storage::read_weights_label(*file) : std::nullopt;
  if (!found || found->key != label_.key || found->bytes != std::ssize(memory_)) return nullptr;
  label_ = *found;
  file->hold(1);
  storage::touch_weights(*file);
  return std::make_shared<const storage::File>(std::move(*file));
} catch (const storage::StoreError&) {
  return nullptr;
}

// It is the memory that is checked, and not the file, so no change to that can come in between.
bool KeptWeights::read(const std::shared_ptr<const storage::File>& file,
                       const std::function<void(const models::Loaded&)>& report) {
  mapped_ = memory::MappedFile::map(file, memory_, kMappedTime);
  std::atomic<std::int64_t> next = 0;
  std::atomic<std::uint64_t> checksum = 0;
  std::atomic<bool> failed = false;
  const auto fetch = [&](std::span<std::byte> chunk, std::int64_t offset) {
    if (mapped_) return memory::MappedFile::fetch(chunk);
    try {
      file->read(chunk, offset);
      return true;
    } catch (const storage::StoreError&) {
      return false;
    }
  };
  const auto check_next = [&] {
    const std::int64_t offset = next.fetch_add(kWeightsChunkBytes);
    if (offset >= label_.bytes || failed) return false;
    const std::span<std::byte> chunk = memory_.subspan(offset, kWeightsChunkBytes);
    if (fetch(chunk, offset)) {
      checksum += label_.checksum_of(offset, chunk);
    } else {
      failed = true;
    }
    return true;
  };
  std::vector<std::jthread> helpers;
  for (int i = 1; i < threads_; ++i) {
    helpers.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested() && check_next()) continue;
    });
  }
  while (check_next()) report({.done = std::min(next.load(), label_.bytes - 1), .total = label_.bytes});
  helpers.clear();
  if (failed || checksum != label_.checksum) return false;
  report({.done = label_.bytes, .total = label_.bytes});
  return true;
}

void KeptWeights::keep(const storage::Digest& checkpoint, const models::TensorFiles& tensors,
                       std::int64_t limit, const storage::Warn& warn) {
  if (damaged_) {
    warn(fmt::format(
        "The weights kept in the store in {} were damaged, and have been converted again. If this recurs, "
        "check that disk.",
        folder_.path().string()));
  }
  if (restored_ || tensors.identity() != files_) return;
  label_.checkpoint = checkpoint;
  try {
    writer_.emplace(folder_, label_, memory_, limit, warn);
  } catch (const storage::StoreError&) {
    return;
  }
  background_ = std::jthread([this](const std::stop_token& stop) {
    constexpr int kNicest = 19;  // The first answer has the cores before it.
    setpriority(PRIO_PROCESS, gettid(), kNicest);
    write(stop);
  });
}

void KeptWeights::write(const std::stop_token& stop) try {
  while (writer_ && !writer_->done() && !stop.stop_requested()) writer_->advance();
} catch (const std::exception&) {
  writer_.reset();
}

}  // namespace longreach::executor
