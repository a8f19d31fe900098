#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include "memory/mapped_file.h"
#include "models/layers/loader.h"
#include "storage/weights_file.h"

namespace longreach::executor {

// Spares one rank on the CPU the conversion of its weights: it takes them from the store if they are there,
// and else leaves them there for the next start. A store that fails or is full is passed over in silence. One
// thread at a time may use it, and all that it is given must outlive it.
class KeptWeights {
 public:
  // `memory` is where the weights go, from memory::map_huge_pages(). The other two name them in the store.
  KeptWeights(const storage::Folder& folder, std::span<std::byte> memory, std::string model, std::string form,
              int threads);
  // Finishes the writing, unless an exception is on its way.
  ~KeptWeights();

  // Fills the memory with what load_tensors() would make of these lists, and returns the hash of its reports.
  // Else it returns nothing, and leaves the memory fresh.
  std::optional<storage::Digest> restore(std::span<const models::TensorList* const> lists,
                                         const models::TensorFiles& tensors, kernels::Device& device,
                                         const std::function<void(const models::Loaded&)>& report);
  // After that, once the memory is filled either way. It writes in the background, unless the weights were
  // restored, the checkpoint has changed since, or the store would pass `limit`.
  void keep(const storage::Digest& checkpoint, const models::TensorFiles& tensors, std::int64_t limit,
            const storage::Warn& warn);

  // What the system counts as free, though the weights lie there.
  std::int64_t mapped_bytes() const { return mapped_ ? mapped_->mapped_bytes() : 0; }

 private:
  std::shared_ptr<const storage::File> find();
  bool read(const std::shared_ptr<const storage::File>& file,
            const std::function<void(const models::Loaded&)>& report);
  void write(const std::stop_token& stop);

  const storage::Folder& folder_;
  const std::span<std::byte> memory_;
  const int threads_;
  storage::WeightsLabel label_;
  std::string files_;  // The identity of the checkpoint's, before anything was read of them.
  bool restored_ = false;
  bool damaged_ = false;
  std::unique_ptr<memory::MappedFile> mapped_;
  std::optional<storage::WeightsWriter> writer_;
  std::jthread background_;
};

}  // namespace longreach::executor
