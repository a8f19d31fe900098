#include "engine/api/growing_engine.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "engine/api/generate.h"
#include "engine/executor/engine_impl.h"
#include "memory/error.h"
#include "memory/machine.h"

namespace longreach {
namespace {

using kernels::kPageTokens;

constexpr std::int64_t kLeastGrowth = 32 << 10;
// Those that are made of the whole text, as it is stored or taken back.
constexpr std::int64_t kTextCopies = 3;
// Of the tokens that are yet to come: their text, ids and offsets. Those that are there are resident already.
// The copy that a vector makes as it grows takes the room that the plan has for a search.
constexpr std::int64_t kRamPerToken = 24;
constexpr std::int64_t kBytesPerToken = 4;
// For reading and tokenizing an addition, of which a byte may be a token.
constexpr std::int64_t kRamForAdditions = 16 << 20;
constexpr std::int64_t kRamPerAddedByte = 32;
// Of a photograph from a phone.
constexpr std::int64_t kUsualPixels = 4096 * 3072;

}  // namespace

GrowingEngine::GrowingEngine(const Model& model, EngineOptions options, bool keeps,
                             std::optional<AttentionMode> attention)
    : model_(model),
      options_(std::move(options)),
      keeps_(keeps),
      attention_(attention),
      callers_ram_bytes_(options_.later_ram_bytes) {
  options_.recent_pages = std::max(options_.recent_pages, kRecentPagesOfOne);
  if (options_.runtime != nullptr) options_.runtime = &runtime_.emplace(*options_.runtime);
}

void GrowingEngine::expect(std::int64_t text_bytes) {
  // Without the store, that would lose every page.
  const std::int64_t needed = text_bytes * kRamPerAddedByte;
  if (!engine_ || !keeps_ || needed <= kRamForAdditions) return;
  context_.reset();
  engine_->impl().executor.execute(executor::Release());
  if (memory::resident_bytes() + needed > engine_->impl().plan.ram_limit) unload();
}

const std::shared_ptr<const Encoders>& GrowingEngine::encoders(const Observer& observer) {
  load_encoders(options_, observer);
  return options_.encoders;
}

void GrowingEngine::unload() {
  index_.reset();
  retriever_.reset();
  engine_.reset();
  malloc_trim(0);
}

bool GrowingEngine::reserve(const Transcript& transcript, Mode mode, std::int64_t scratch_tokens,
                            const Observer& observer) {
  const ImageLoad& images = transcript.image_load;
  const bool adds_encoders = engine_ && engine_->impl().encoders != options_.encoders;
  if (context_ && mode == mode_ && !adds_encoders && transcript.tokens() <= text_room_ &&
      scratch_tokens <= scratch_room_ && images.bytes <= image_room_ &&
      images.most_pixels <= options_.image_pixels)
    return false;
  context_.reset();
  mode_ = mode;
  Observer quiet = observer;
  if (text_room_ > 0) quiet.warn = quiet.note = [](std::string_view) {};  // They have been given.
  const bool loaded = engine_ != nullptr;
  const auto start_afresh = [&] {
    if (!loaded) throw;
    unload();  // A new engine measures the GPUs again, and may take others, or another split.
    plan(transcript, scratch_tokens, quiet);
  };
  try {
    plan(transcript, scratch_tokens, quiet);
  } catch (const memory::CapacityError&) {
    start_afresh();
  } catch (const kernels::DeviceError&) {
    start_afresh();
  }
  if (!retriever_) retriever_ = make_retriever(*engine_);
  if (!index_) index_ = retriever_->make_index(transcript);
  context_ = std::make_unique<Context>(*engine_, attention_);
  share_pages(*context_, {});
  return true;
}

void GrowingEngine::plan(const Transcript& transcript, std::int64_t scratch_tokens,
                         const Observer& observer) {
  const std::int64_t text_tokens = transcript.tokens();
  const ImageLoad& images = transcript.image_load;
  malloc_trim(0);  // A plan counts all that is resident.
  // A plan that does not fit is refused before any weights are read, so several can be tried.
  for (std::int64_t growth = std::max(text_tokens, kLeastGrowth);; growth /= 4) {
    const bool last = growth < kPageTokens;
    const std::int64_t room = std::max(text_tokens + (last ? 0 : growth), kPageTokens);
    const std::int64_t prefilled = mode_ == Mode::kFull ? room : kPageTokens;
    options_.kept_tokens = keeps_ ? prefilled : 0;
    // Images that come later take RAM twice over.
    const std::int64_t more_images =
        last || !model_.sees() ? 0 : std::max(images.bytes / 2, kRamForAdditions);
    image_room_ = images.bytes + more_images;
    options_.later_ram_bytes = callers_ram_bytes_ + kRamForAdditions + (room - text_tokens) * kRamPerToken +
                               kTextCopies * std::ssize(transcript.text) + image_room_ + more_images;
    if (mode_ == Mode::kRetrieve) options_.later_ram_bytes += room * kBytesPerToken * kIndexRamPerByte;
    options_.image_pixels = std::max(images.most_pixels, last ? 0 : kUsualPixels);
    try {
      if (engine_) {
        engine_->impl().resize(options_, prefilled + scratch_tokens, observer);
      } else {
        engine_ = std::make_unique<Engine>(model_, options_, prefilled + scratch_tokens, observer);
      }
      text_room_ = room;
      scratch_room_ = scratch_tokens;
      return;
    } catch (const memory::CapacityError&) {
      if (last) throw;
    }
  }
}

}  // namespace longreach
