#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "engine/device_choice.h"
#include "engine/engine_parts.h"
#include "engine/fingerprint.h"
#include "engine/model_parts.h"
#include "engine/refusal.h"
#include "memory/machine.h"
#include "memory/prefault.h"
#include "storage/read_queue.h"
#include "storage/transaction.h"

namespace longreach {
namespace {

// Two runs fit in the read queue, so the disk brings all of the next while one is scanned.
constexpr std::int64_t kMaxSketchRun = storage::ReadQueue::kDepth / 2;

std::int64_t sketch_run(const memory::TierSizes& sizes) {
  // Sketches pass through each tier but one that nothing ever reaches.
  std::int64_t slots =
      sizes.device.hold_all && sizes.kept_bytes == 0 ? sizes.device.sketches : sizes.sketch_slots;
  if (sizes.device.sketches > 0) slots = std::min(slots, sizes.device.sketches);
  return std::clamp<std::int64_t>(slots / memory::kMinSketchSlots, 1, kMaxSketchRun);
}

models::DecoderConfig with_rope(models::DecoderConfig config, const RopeOptions& rope) {
  if (!(rope.base.value_or(1) >= 1 && rope.scale > 0))
    throw std::invalid_argument("The rope's base must be 1 or more, and its scale above 0.");
  for (models::LayerConfig& layer : config.layers) {
    if (rope.base) layer.rope_scale = 1;
    for (std::int64_t pair = 0; double& frequency : layer.rope_frequencies) {
      if (rope.base) frequency = std::pow(*rope.base, -2.0 * pair++ / layer.heads.dim);
      frequency *= rope.scale;
    }
  }
  return config;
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

void load(Engine::Parts& engine, const models::TensorFiles& tensors, const Observer& observer) {
  storage::Hasher checkpoint;
  const auto report = [&](const models::Loaded& loaded) {
    checkpoint.add(loaded.type).add_bytes(loaded.bytes);
    observer.progress({Stage::kLoad, {}, loaded.done, loaded.total});
  };
  models::load_weights(engine.config, tensors, engine.placed.weights, *engine.device, report);
  const std::optional<TowerMemory>& tower = engine.placed.tower;
  if (tower)
    models::load_tower(tower->shape, tensors, engine.placed.arena.start() + tower->offset, *engine.device,
                       report);
  engine.checkpoint = checkpoint.digest();
  if (!tower) return;
  engine.eye.emplace(Eye::Means{tower->shape, tower->weights, tower->workspace, *engine.device,
                                engine.gallery, engine.plan.tiers.kept_bytes > 0 ? &engine.folder : nullptr,
                                tower_fingerprint(engine), engine.plan.image_pixels});
}

}  // namespace

Engine::Parts::Parts(models::DecoderConfig decoder_config, std::unique_ptr<kernels::Device> opened,
                     Plan settled, const std::filesystem::path& store, const Gallery& pictures,
                     const Observer& observer)
    : config(std::move(decoder_config)),
      device(std::move(opened)),
      plan(std::move(settled)),
      folder(store),
      tiers(*device, plan.layout, plan.tiers, folder, observer.warn),
      placed(config, plan, *device, {*device, plan.device_bytes}),
      decoder(config, placed.weights, placed.activations, *device, ranks),
      means{config, plan.tail_layout, plan.kv_type, placed.attention, *device, tiers, sketch_run(plan.tiers)},
      gallery(pictures) {
  device->reserve(placed.limits());
  placed.attention.prepare(config, *device);
}

Engine::Engine(const Model& model, const EngineOptions& options, std::int64_t tokens,
               const Observer& observer) {
  const models::DecoderConfig config = with_rope(model.parts().config, options.rope);
  auto [device, reason, job] =
      choose_device({&config, config.stored_type.value_or(kernels::DType::kBF16), options, tokens}, observer);

  // A plan that cannot fit is refused before the download. The tensors then have the last word on their type.
  if (require_plan(job).tiers.kept_bytes > 0) try_store(options.store);
  models::TensorFiles tensors(model.parts().files, download_progress(observer));
  for (const auto& [prefix, replacement] : config.other_prefixes) tensors.rename(prefix, replacement);
  job.stored_type = models::check_tensors(config, tensors);
  if (config.vision) models::check_tower(tower_shape(config, job.stored_type), tensors);
  job.machine = this_machine(options, device->card());
  Plan plan = require_plan(job);

  if (plan.tiers.disk_bytes() > 0 && memory::is_ram_backed(options.store)) {
    observer.warn(
        fmt::format("The store {} is itself in RAM, so what is written there takes RAM too. Give --store a "
                    "folder on a disk.",
                    options.store.string()));
  }
  parts_ = std::make_unique<Parts>(config, std::move(device), std::move(plan), options.store,
                                   model.parts().gallery, observer);
  parts_->device_reason = std::move(reason);
  // The loader fills one huge page at a time, so all of its threads would wait for each.
  std::jthread prefaulter;
  if (parts_->device->shares_host_memory()) prefaulter = memory::prefault({parts_->placed.weights_memory()});
  load(*parts_, tensors, observer);
}

Engine::~Engine() = default;

std::string Engine::describe() const {
  return fmt::format("{}, {} weights", parts_->device->name(), weight_type());
}

const std::string& Engine::device_reason() const { return parts_->device_reason; }

AttentionOptions Engine::attention() const {
  const auto& [mode, sinks, window, budget, dense_until, trained_length, selection, selection_life] =
      parts_->plan.settings;
  return {mode, sinks, window, budget, dense_until, trained_length, selection, selection_life};
}

std::string Engine::weight_type() const { return name_of(parts_->plan.weight_type); }

std::string Engine::kv_type() const { return name_of(parts_->plan.kv_type); }

std::string Engine::checkpoint_hash() const {
  return fmt::format("{:016x}{:016x}", parts_->checkpoint.high, parts_->checkpoint.low);
}

std::int64_t Engine::encoded_tiles() const { return parts_->eye ? parts_->eye->encoded_tiles() : 0; }

std::int64_t Engine::batch() const { return parts_->plan.batch; }

TierUse Engine::tier_use() const {
  const memory::TierStats stats = parts_->tiers.stats();
  return {stats.ram_bytes,       stats.ram_capacity,    stats.disk_bytes,
          stats.disk_capacity,   stats.disk_read_bytes, stats.device_bytes,
          stats.device_capacity, stats.uploaded_bytes,  stats.hits,
          stats.misses,          stats.device_hits,     stats.device_misses};
}

}  // namespace longreach
