#include "engine/answer/rereading.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "engine/search/passages.h"
#include "engine/search/quotes.h"
#include "engine/vision/marks.h"

namespace longreach {
namespace {

// The sentences that are read twice may add the budget, divided by this.
constexpr std::int64_t kQuotesDivisor = 10;
// A follow-up says so little that other passages would lead a small model astray.
constexpr std::int64_t kFollowUpDivisor = 3;

Rereading choose_text(const PromptMap& map, const Findings& findings, std::int64_t budget, bool follows_up) {
  if (findings.edge) return {.passages = {*findings.edge}, .order = {*findings.edge}, .stands_alone = true};
  if (follows_up) {
    const std::vector<Extent> few = choose_passages(map, findings.places, budget / kFollowUpDivisor);
    if (const std::optional<Extent> subject = find_subject(map, findings.senses, few))
      return {few, reading_order(map, few, findings.places), *subject};
  }
  std::vector<Extent> passages = choose_passages(map, findings.places, budget);
  std::vector<Extent> order = reading_order(map, passages, findings.places);
  // A small model answers from what it read last, so the likeliest sentences come once more.
  std::ranges::copy(find_quotes(map, findings.senses, order, budget / kQuotesDivisor),
                    std::back_inserter(order));
  return {std::move(passages), std::move(order)};
}

}  // namespace

std::int64_t reread_budget(const models::DecoderConfig& config, const ReaderOptions& options,
                           std::int64_t trained_length) {
  // A larger model can tell more passages apart.
  const std::int64_t usual = config.hidden_size < 2048 ? 1280 : kLargestDefaultReread;
  return options.reread.value_or(std::clamp(trained_length / 2, kLeastReread, usual));
}

void require_fitting_reread(const ReaderOptions& options, std::int64_t tokens, std::int64_t trained) {
  if (!options.reread || std::min(*options.reread, tokens) < trained) return;
  throw std::invalid_argument(
      fmt::format("--reread {} does not fit in the trained length of {} tokens.\nTry --reread {}.",
                  *options.reread, trained, trained / 2));
}

std::int64_t scratch_tokens(const Transcript& transcript, std::string_view question,
                            std::span<const Turn> recent) {
  // Breaks and words cut anew add to the passages, but not as much again. The budget leaves out the first
  // document's heading, so an empty passage brings that in.
  const std::int64_t budget =
      reread_budget(transcript.model.config, transcript.options, std::numeric_limits<std::int64_t>::max());
  const ImageLoad images = transcript.image_load();
  const std::vector<Extent> empty_passage(transcript.extents.empty() ? 0 : 1);
  return 2 * std::min(budget, transcript.tokens()) +
         picture_scratch_tokens(transcript.model.config, images.most_tokens, images.tokens) +
         std::ssize(transcript.reread_prompt(empty_passage, question, recent)) +
         transcript.answer_limit(transcript.encode_question(question));
}

Rereading choose_rereading(const PromptMap& map, const Findings& findings, std::int64_t budget,
                           bool follows_up) {
  const auto& [pictures, text_tokens] = findings.choice;
  if (pictures.empty()) return choose_text(map, findings, budget, follows_up);
  Rereading rereading;
  if (text_tokens > 0)
    rereading = choose_text(map, findings, std::min(budget, std::max(text_tokens, kLeastReread)), follows_up);
  // They come last, next to the question.
  for (std::vector<Extent>* extents : {&rereading.passages, &rereading.order}) {
    std::erase_if(*extents, [&](const Extent& extent) { return is_picture(extent.of(map.text)); });
    extents->insert(extents->end(), pictures.begin(), pictures.end());
  }
  std::ranges::sort(rereading.passages, {}, &Extent::begin);
  return rereading;
}

}  // namespace longreach
