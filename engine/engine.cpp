#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "engine/engine_parts.h"
#include "engine/model_parts.h"
#include "kernels/devices.h"
#include "memory/machine.h"
#include "storage/read_queue.h"
#include "storage/transaction.h"

namespace longreach {
namespace {

// Two runs fit in the read queue, so the disk brings all of the next while one is scanned.
constexpr std::int64_t kMaxSketchRun = storage::ReadQueue::kDepth / 2;
constexpr int kMaxThreads = 1024;

const char* name_of(kernels::DType type) {
  constexpr const char* kNames[] = {"f32", "f16", "bf16", "int8"};
  return kNames[static_cast<int>(type)];
}

// A store that is too new, or cannot be written, is refused before the download.
void try_store(const std::filesystem::path& path) {
  try {
    storage::Folder folder(path);
    storage::store_exists(folder);
    folder.prepare({});
  } catch (const storage::StoreError& error) {
    throw storage::StoreError(fmt::format("{} To keep nothing, add --no-store.", error.what()),
                              error.cause());
  }
}

}  // namespace

Engine::Parts::Parts(const models::DecoderConfig& decoder_config, std::unique_ptr<kernels::Device> opened,
                     Plan settled, const std::filesystem::path& store, const Observer& observer)
    : config(decoder_config),
      device(std::move(opened)),
      plan(std::move(settled)),
      folder(store),
      tiers(*device, plan.layout, plan.tiers, folder, observer.warn),
      placed(config, plan, *device, {*device, plan.device_bytes}),
      decoder(config, placed.weights, placed.activations, *device, ranks),
      means{config,  plan.layout, placed.attention,
            *device, tiers,       std::clamp<std::int64_t>(plan.tiers.sketch_slots / 8, 1, kMaxSketchRun)} {
  placed.attention.prepare(config, *device);
}

Engine::Engine(const Model& model, const EngineOptions& options, std::int64_t tokens,
               const Observer& observer) {
  const int threads = options.threads.value_or(std::min(memory::usable_cores(), kMaxThreads));
  if (threads < 1 || threads > kMaxThreads) {
    throw std::invalid_argument(fmt::format("--threads must be from 1 to {}, not {}.", kMaxThreads, threads));
  }
  std::unique_ptr<kernels::Device> device = kernels::open_cpu(options.instruction_set, threads);
  const models::DecoderConfig& config = model.parts().config;

  // A plan that cannot fit is refused before the download. The tensors then have the last word on their type.
  const Plan draft =
      make_plan(config, config.stored_type.value_or(kernels::DType::kBF16), options, tokens, *device);
  if (draft.tiers.kept_bytes > 0) try_store(options.store);
  const models::TensorFiles tensors(model.parts().files, download_progress(observer));
  Plan plan = make_plan(config, models::check_tensors(config, tensors), options, tokens, *device);

  if (plan.tiers.disk_bytes() > 0 && memory::is_ram_backed(options.store)) {
    observer.warn(
        fmt::format("The store {} is itself in RAM, so what is written there takes RAM too. Give --store a "
                    "folder on a disk.",
                    options.store.string()));
  }
  parts_ = std::make_unique<Parts>(config, std::move(device), std::move(plan), options.store, observer);
  storage::Hasher checkpoint;
  models::load_weights(config, tensors, parts_->placed.weights, *parts_->device,
                       [&](const models::Loaded& loaded) {
                         checkpoint.add(loaded.type).add_bytes(loaded.bytes);
                         observer.progress({Stage::kLoad, {}, loaded.done, loaded.total});
                       });
  parts_->checkpoint = checkpoint.digest();
}

Engine::~Engine() = default;

std::string Engine::describe() const {
  return fmt::format("{}, {} weights", parts_->device->name(), name_of(parts_->plan.weight_type));
}

TierUse Engine::tier_use() const {
  const memory::TierStats stats = parts_->tiers.stats();
  return {stats.ram_bytes, stats.ram_capacity, stats.disk_bytes, stats.disk_capacity, stats.disk_read_bytes};
}

}  // namespace longreach
