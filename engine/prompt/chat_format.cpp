#include "engine/prompt/chat_format.h"

#include <algorithm>
#include <stdexcept>

#include "engine/prompt/placeholders.h"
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

// The last of what the template writes, which is all that could open a block.
bool ends_within_reasoning(const Segments& segments) {
  return segments.back().markup && opens_reasoning(ReasoningSyntax::kThinkTags, segments.back().text);
}

// Granite's template obeys its switch only without a system prompt or tools. One that has no switch may be
// of a model that never reasons, and would never close a block.
bool ignores_think(const models::ChatTemplate& layout, const models::Chat& chat) {
  if (!layout.mentions("thinking")) return false;
  models::Chat trial{{{"user", kMark}}, chat.variables, true};
  if (!chat.messages.empty() && chat.messages.front().role == "system")
    trial.messages.insert(trial.messages.begin(), {"system", kMark});
  const Segments on = layout.render(trial, kFixedDate);
  trial.think = false;
  return on == layout.render(trial, kFixedDate);
}

Segments render_prompt(const models::ChatTemplate& layout, const models::Chat& chat, std::time_t now) {
  Segments segments = layout.render(chat, now);
  // A tokenizer takes a list that starts with a user's text to go on from another.
  segments.insert(segments.begin(), {"", true});
  return segments;
}

Segments render_continued(const models::ChatTemplate& layout, models::Chat chat, std::time_t now) {
  // No filter changes letters. The space shows whether the template trims a message.
  const std::string mark = "LONGREACHCONTINUESHERE";
  chat.messages.back().content += mark + " ";
  for (Segments segments = render_prompt(layout, chat, now); !segments.empty(); segments.pop_back()) {
    std::string& text = segments.back().text;
    const std::size_t at = text.rfind(mark);
    if (at == std::string::npos) continue;
    const bool trims = text[at + mark.size()] != ' ';
    text.resize(at);
    if (trims) text.resize(text.find_last_not_of(" \t\r\n") + 1);
    return segments;
  }
  throw models::ModelError(
      "The model's chat template leaves out the last message, so it cannot be continued.\n"
      "Set continue_final_message to false.");
}

// What must follow the template's own prompt for the answer to start as the chat asks.
std::string_view prefill_for(const models::ChatTemplate& layout, const models::Chat& chat,
                             const Segments& prompt) {
  const std::string_view end = prompt.back().markup ? std::string_view(prompt.back().text) : "";
  switch (reasoning_syntax_of(layout)) {
    case ReasoningSyntax::kThinkTags:
      if (!chat.think || *chat.think == ends_within_reasoning(prompt)) return "";
      return !*chat.think ? "\n</think>\n\n" : ignores_think(layout, chat) ? "<think>" : "";
    case ReasoningSyntax::kThinkBrackets:  // Mistral's templates have no switch.
      return !chat.think ? "" : *chat.think ? "[THINK]" : "[THINK][/THINK]";
    case ReasoningSyntax::kThoughtChannel:
      // After the results of a call that came with content, Gemma's template ends the turn and opens none.
      return end.ends_with("<turn|>\n") ? "<|turn>model\n" : "";
    case ReasoningSyntax::kHarmony:
      if (chat.think.value_or(true) || !end.ends_with("<|start|>assistant")) return "";
      // No tool can be called from the final channel.
      return offers_tools(chat) ? "<|channel|>analysis<|message|><|end|><|start|>assistant"
                                : "<|channel|>final<|message|>";
    default:
      return "";
  }
}

}  // namespace

bool reasons(const models::ChatTemplate& chat) { return reasoning_syntax_of(chat) != ReasoningSyntax::kNone; }

void require_reasoning(const models::ChatTemplate& chat) {
  if (reasons(chat)) return;
  throw std::invalid_argument(
      "This model cannot reason first: its chat template has no <think> block or the like.\n"
      "Leave out --think, or use a model such as HuggingFaceTB/SmolLM3-3B.");
}

bool offers_tools(const models::Chat& chat) { return chat.variables.find(R"("tools")") != std::string::npos; }

bool opens_reasoning(ReasoningSyntax syntax, std::string_view prompt) {
  using enum ReasoningSyntax;
  return trimmed(prompt).ends_with(syntax == kHarmony          ? "<|channel|>analysis<|message|>"
                                   : syntax == kThoughtChannel ? "<|channel>thought"
                                   : syntax == kThinkBrackets  ? "[THINK]"
                                                               : "<think>");
}

Segments render_chat(const models::ChatTemplate& layout, const models::Chat& chat, std::time_t now,
                     bool continued) {
  if (continued) return render_continued(layout, chat, now);
  Segments segments = render_prompt(layout, chat, now);
  const std::string_view prefill = prefill_for(layout, chat, segments);
  if (prefill.empty()) return segments;
  if (!segments.back().markup) segments.push_back({"", true});
  segments.back().text += prefill;
  return segments;
}

Segments render_any_chat(const models::ChatTemplate& layout, const models::Chat& chat, std::time_t now,
                         bool continued) {
  if (layout.present()) return render_chat(layout, chat, now, continued);
  std::string text;
  for (const models::Message& message : chat.messages)
    text.append(message.content).append(message.role == "user" ? "\n" : "\n\n");
  return {{layout.plain_opening(), true}, {std::move(text)}};
}

Frame frame_of(const models::ChatTemplate& chat, const std::optional<std::string>& system, std::time_t now,
               bool think) {
  std::vector<models::Message> messages{{"user", kMark}};
  if (system) messages.insert(messages.begin(), {"system", *system});
  Frame frame{render_any_chat(chat, {.messages = std::move(messages), .think = think}, now)};
  frame.closing = cut_at_last_mark(frame.opening);
  return frame;
}

Question frame_question(const Model::Impl& model, Frame frame, std::string_view text) {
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

bool takes_later_system(const models::ChatTemplate& chat) try {
  const models::Message user{"user", "?"};
  Segments rendered =
      chat.render(std::vector<models::Message>{{"system", "."}, user, {"system", kMark}, user}, true);
  // One that is moved to the top is no reminder.
  return std::ranges::count(cut_at_last_mark(rendered), user.content, &models::Segment::text) == 1;
} catch (const models::ModelError&) {
  return false;
}

Joints joints_of(const models::ChatTemplate& chat, bool think) {
  // Templates treat the last turn apart, so these are the joints of the first of three.
  const models::Message user{"user", kMark};
  const models::Message assistant{"assistant", kMark};
  Segments rendered =
      render_any_chat(chat, {{user, assistant, user, assistant, user}, "", think}, kFixedDate);
  for (int later = 0; later < 3; ++later) cut_at_last_mark(rendered);
  Joints joints;
  joints.to_user = cut_at_last_mark(rendered);
  joints.to_answer = cut_at_last_mark(rendered);
  return joints;
}

}  // namespace longreach
