#include "engine/chat/inquiry.h"

#include <algorithm>
#include <ranges>

namespace longreach {
namespace {

using enum Step::Kind;

// Those that end the transcript. A follow-up is on those that its last few turns were on.
std::vector<Extent> latest_pictures(const Transcript& transcript, bool follows_up) {
  const std::vector<Transcript::Piece>& pieces = transcript.pieces;
  std::size_t end = pieces.size();
  while (follows_up && end > 0 && pieces[end - 1].kind == kTurn && pieces.size() - end < 2 * kMostRecentTurns)
    --end;
  std::size_t first = end;
  while (first > 0 && pieces[first - 1].picture) --first;
  // The pages of a PDF that are pictures follow its text, and are not what was shown.
  while (first < end && !pieces[first].starts_step) ++first;
  const auto extents = std::span(transcript.extents).subspan(first, end - first);
  return {extents.begin(), extents.end()};
}

}  // namespace

std::vector<Turn> turns_of(const Transcript& transcript) {
  std::vector<Turn> turns;
  for (std::size_t i = 0; i < transcript.pieces.size(); ++i) {
    if (transcript.pieces[i].kind == kTurn && transcript.pieces[i].starts_step)
      turns.push_back({transcript.extents[i], transcript.extents[i + 1]});
  }
  return turns;
}

Inquiry inquire(const Transcript& transcript, std::string_view question, std::int64_t recent_tokens) {
  const PromptMap map = transcript.map();
  const std::vector<Turn> turns = turns_of(transcript);
  std::vector<Exchange> earlier;
  earlier.reserve(turns.size());
  for (const Turn& turn : turns) earlier.push_back({turn.question.of(map.text), turn.answer.of(map.text)});
  Inquiry inquiry{question, topic_of(earlier, question)};
  for (const Turn& turn : turns | std::views::reverse | std::views::take(kMostRecentTurns)) {
    recent_tokens -= map.token_at(turn.answer.end) - map.token_at(turn.question.begin);
    if (recent_tokens < 0) break;
    inquiry.recent.insert(inquiry.recent.begin(), turn);
  }

  // Old questions on a text would be the best matches for new ones, and their answers may be out of date.
  const bool has_texts = transcript.pieces.size() > 2 * turns.size();
  for (std::size_t i = 0, turn = 0; i < transcript.pieces.size(); ++i) {
    bool hidden = false;
    if (transcript.pieces[i].kind == kTurn) {
      const std::size_t index = transcript.pieces[i].starts_step ? turn : turn++;
      hidden = index + inquiry.recent.size() >= turns.size() ||
               (has_texts && asks(turns[index].question.of(map.text)));
    }
    const Extent& extent = transcript.extents[i];
    if (extent.begin == extent.end) continue;
    (hidden ? inquiry.hidden : inquiry.searched).push_back(extent);
    if (!hidden && transcript.pieces[i].kind == kTurn) inquiry.turns.push_back(extent);
  }
  inquiry.attached = transcript.pictures_named_in(question);
  if (inquiry.attached.empty()) inquiry.attached = latest_pictures(transcript, inquiry.topic != question);
  return inquiry;
}

}  // namespace longreach
