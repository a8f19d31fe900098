#include "engine/serve/capacity.h"

#include <algorithm>
#include <set>

#include "engine/answer/answerer.h"
#include "memory/error.h"

namespace longreach::serve {
namespace {

using kernels::ceil_div;
using kernels::kPageTokens;

constexpr std::int64_t kUsualText = 1 << 20;
constexpr std::int64_t kLeastText = 2048;
// For each request of a batch but one: passages, and an answer of the usual limit.
constexpr std::int64_t kUsualScratch = 8 << 10;
constexpr std::int64_t kLeastScratch = 1024;

// A tile's markup takes a few tokens.
std::int64_t picture_scratch(const models::DecoderConfig& config, const ServiceOptions& options) {
  if (!config.vision) return 0;
  const std::int64_t tiles = options.max_tiles.value_or(config.vision->tiling.max_tiles) + 1;
  return picture_scratch_tokens(config, tiles * (config.vision->tile_rows() + 8), kUsualText);
}

}  // namespace

Capacity plan_capacity(const Model& model, const ServiceOptions& options, const Observer& observer) {
  const models::DecoderConfig& config = model.parts().config;
  const std::int64_t trained = settle(options.engine.attention, config.trained_length).trained_length;
  const std::int64_t limit = options.context_limit.value_or(kUsualText);
  const std::int64_t least_text = options.context_limit.value_or(kLeastText);
  // A short prompt has the passages, cut anew, and the messages that are kept.
  const std::int64_t rereading = 2 * reread_budget(config, {.reread = options.reread}, trained) +
                                 std::min(trained, kUsualScratch) + kLeastScratch +
                                 picture_scratch(config, options);

  std::set<std::string> warned;
  Observer once = observer;
  once.warn = [&](std::string_view warning) {
    if (warned.emplace(warning).second) observer.warn(warning);
  };
  std::int64_t text = std::max(limit, std::min(kUsualText, limit * options.engine.batch));
  std::int64_t answer = std::min(limit, kLongestAnswer);
  std::int64_t each = std::min(limit + kLeastScratch, kUsualScratch);
  // A plan that does not fit is refused before any weights are read, so many can be tried.
  for (;;) {
    const std::int64_t text_pages = ceil_div(text, kPageTokens);
    const std::int64_t first_pages = ceil_div(answer + rereading, kPageTokens);
    EngineOptions planned = options.engine;
    planned.shared = true;
    planned.kept_tokens = options.keep ? text_pages * kPageTokens : 0;
    planned.batch_tokens = each;
    // A request's images are checked while the engine decodes another's.
    if (model.sees())
      planned.later_ram_bytes += std::min(planned.image_pixels, kMostPixels) * kDecodingBytesPerPixel;
    try {
      auto engine = std::make_unique<Engine>(model, planned, (text_pages + first_pages) * kPageTokens, once);
      const Room room{engine->batch(), text_pages,
                      first_pages + (engine->batch() - 1) * ceil_div(each, kPageTokens)};
      return {std::move(engine), room, std::min(limit, text), answer};
    } catch (const memory::CapacityError&) {
      if (text <= least_text && answer <= kLeastScratch && each <= kLeastScratch) throw;
    }
    text = std::max(text * 3 / 4, least_text);
    for (std::int64_t* scratch : {&answer, &each})
      *scratch = std::max(*scratch * 3 / 4, std::min(*scratch, kLeastScratch));
  }
}

}  // namespace longreach::serve
