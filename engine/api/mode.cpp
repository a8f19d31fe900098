#include <stdexcept>

#include "engine/prompt/model_impl.h"
#include "engine/reader.h"
#include "kernels/error.h"
#include "kernels/gpus.h"

namespace longreach {
namespace {

constexpr double kCheapSeconds = 60;
// Products of weights a second, in a long prefill: of two recent cores, and of a modest GPU.
constexpr double kCpuRate = 2.5e11;
constexpr double kGpuRate = 2e13;

bool expects_gpu(const EngineOptions& options) try {
  if (options.device != DeviceKind::kAuto) return options.device == DeviceKind::kCuda;
  return options.instruction_set == "auto" && kernels::count_gpus() > 0;
} catch (const kernels::DeviceError&) {
  return false;
}

double products_per_token(const models::DecoderConfig& config) {
  std::int64_t products = 0;
  for (const models::LayerConfig& layer : config.layers) products += layer.products(config.hidden_size);
  return static_cast<double>(products);
}

}  // namespace

ModeChoice choose_mode(const Model& model, const EngineOptions& engine, const ReaderOptions& reader,
                       std::int64_t text_tokens) {
  if (reader.mode == Mode::kRetrieve && reader.reread == 0)
    throw std::invalid_argument(
        "--mode retrieve reads only passages, so --reread cannot be 0.\nUse --mode full.");
  const double seconds = products_per_token(model.impl().config) * static_cast<double>(text_tokens) /
                         (expects_gpu(engine) ? kGpuRate : kCpuRate);
  const bool tunes_attention =
      engine.attention != AttentionOptions() || reader.attention || reader.reread == 0;
  const Mode usual = tunes_attention || seconds <= kCheapSeconds ? Mode::kFull : Mode::kRetrieve;
  return {reader.mode == Mode::kAuto ? usual : reader.mode, seconds};
}

}  // namespace longreach
