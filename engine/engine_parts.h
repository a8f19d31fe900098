#pragma once

#include <memory>
#include <vector>

#include "engine/attention_step.h"
#include "engine/engine.h"
#include "engine/plan.h"
#include "engine/vision/eye.h"
#include "kernels/collective.h"
#include "memory/tiers.h"
#include "models/decoder/decoder.h"

namespace longreach {

struct Engine::Parts {
  Parts(models::DecoderConfig decoder_config, std::unique_ptr<kernels::Device> opened, Plan settled,
        const std::filesystem::path& store, const Gallery& pictures, const Observer& observer);

  const models::DecoderConfig config;
  std::unique_ptr<kernels::Device> device;
  std::string device_reason;
  Plan plan;
  storage::Folder folder;
  memory::Tiers tiers;
  DeviceMemory placed;
  kernels::Collective ranks;
  models::Decoder decoder;
  AttentionStep::Means means;
  const Gallery& gallery;
  std::optional<Eye> eye;
  storage::Digest checkpoint;     // Of the weights, as they were read.
  std::vector<float> downloaded;  // Results on their way to the host.
  bool warned_of_damage = false;
};

}  // namespace longreach
