#include "engine/prompt/frame.h"

#include <algorithm>

#include "engine/prompt/encode.h"
#include "models/error.h"

namespace longreach {
namespace {

// It stands for a message's text. No filter takes it for white space.
const std::string kMark = "\x01-\x01";

// Removes the last mark, and returns what followed it.
Segments cut_at_last_mark(Segments& rendered) {
  for (auto segment = rendered.rbegin(); segment != rendered.rend(); ++segment) {
    const std::size_t at = segment->text.rfind(kMark);
    if (at == std::string::npos) continue;
    Segments rest(segment.base() - 1, rendered.end());
    rest.front().text.erase(0, at + kMark.size());
    segment->text.resize(at);
    rendered.erase(segment.base(), rendered.end());
    return rest;
  }
  throw models::ModelError("The model's chat template leaves out a message.\nUse another model.");
}

}  // namespace

Segments render_prompt(const models::ChatTemplate& chat, const models::Chat& messages, std::time_t now) {
  Segments segments = chat.render(messages, now);
  // A tokenizer takes a list that starts with a user's text to go on from another.
  segments.insert(segments.begin(), {"", true});
  return segments;
}

Frame frame_of(const models::ChatTemplate& chat, const std::optional<std::string>& system, std::time_t now) {
  if (!chat.present()) return {{{chat.plain_opening(), true}, {system ? *system + "\n\n" : ""}}, {{"\n"}}};
  std::vector<models::Message> messages{{"user", kMark}};
  if (system) messages.insert(messages.begin(), {"system", *system});
  Frame frame{render_prompt(chat, {std::move(messages)}, now)};
  frame.closing = cut_at_last_mark(frame.opening);
  return frame;
}

Question frame_question(const Model::Parts& model, Frame frame, std::string_view text) {
  Segments& segments = frame.opening;
  std::int64_t begin = 0;
  for (const models::Segment& segment : segments) begin += std::ssize(segment.text);
  segments.push_back({std::string(text)});
  segments.insert(segments.end(), frame.closing.begin(), frame.closing.end());
  auto [tokens, offsets] = encode_prompt(model, segments);
  const std::int64_t first = std::ranges::lower_bound(offsets, begin) - offsets.begin();
  const std::int64_t end = std::ranges::lower_bound(offsets, begin + std::ssize(text)) - offsets.begin();
  return {std::move(tokens), first, end};
}

Segments reminder_of(const models::ChatTemplate& chat, const std::string& system) try {
  const models::Message reminder{"system", system};
  const models::Message user{"user", kMark};
  Segments rendered = chat.render(std::vector{reminder, user, reminder, user}, true);
  cut_at_last_mark(rendered);
  return cut_at_last_mark(rendered);
} catch (const models::ModelError&) {
  return {{system + "\n\n"}};
}

Joints joints_of(const models::ChatTemplate& chat) {
  if (!chat.present()) return {{{"\n"}}, {{"\n\n"}}};
  // Templates treat the last turn apart, so these are the joints of the first of three.
  const models::Message user{"user", kMark};
  const models::Message assistant{"assistant", kMark};
  Segments rendered = chat.render(std::vector{user, assistant, user, assistant, user}, true);
  for (int later = 0; later < 3; ++later) cut_at_last_mark(rendered);
  Joints joints;
  joints.to_user = cut_at_last_mark(rendered);
  joints.to_answer = cut_at_last_mark(rendered);
  return joints;
}

}  // namespace longreach
