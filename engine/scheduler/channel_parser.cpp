#include "engine/scheduler/channel_parser.h"

#include <algorithm>
#include <utility>

#include "engine/text.h"

namespace longreach {
namespace {

// A role, a channel, a type and a recipient, whose name OpenAI's API limits to 64 bytes.
constexpr std::size_t kLongestHeader = 256;
constexpr std::string_view kThoughtLabel = "thought";

bool is_white(char byte) { return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n'; }

// The word that follows `key` in a header, if any does.
std::string_view word_after(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  if (at == std::string_view::npos) return {};
  header = trimmed(header.substr(at + key.size()));
  return {header.begin(),
          std::ranges::find_if(header, [](char byte) { return is_white(byte) || is_marker(byte); })};
}

}  // namespace

ChannelParser::ChannelParser(ReasoningSyntax syntax, Reasoning start, bool takes_calls)
    : syntax_(syntax),
      takes_calls_(takes_calls),
      state_(start == Reasoning::kBegun                                             ? State::kReasoning
             : start == Reasoning::kPossible && syntax == ReasoningSyntax::kHarmony ? State::kHeader
                                                                                    : State::kContent),
      fresh_(start == Reasoning::kBegun) {}

void ChannelParser::push(std::string_view piece, bool last, Update& update) {
  for (const char byte : piece) take(byte, update);
  // A header that is cut off is dropped, but a model may also have answered without one.
  if (last && state_ == State::kHeader && !marked_ && !trimmed(held_).starts_with("to="))
    release(State::kContent, update);
}

void ChannelParser::take(char byte, Update& update) {
  marked_ |= is_marker(byte);
  switch (byte) {
    case kThinkMarker:
      return enter(syntax_ == ReasoningSyntax::kThoughtChannel ? State::kLabel : State::kReasoning, update);
    case kThinkEndMarker:
      if (state_ == State::kReasoning || state_ == State::kLabel) enter(State::kContent, update);
      return;
    case kHeaderMarker:
    case kBodyEndMarker:
      return enter(State::kHeader, update);
    case kBodyMarker:
      if (state_ == State::kHeader) open_body(update);
      return;
    case kChannelMarker:
      if (state_ != State::kHeader) enter(State::kHeader, update);
      break;
    case kCallMarker:  // A model may call without closing its reasoning.
      if (state_ != State::kContent) enter(State::kContent, update);
      break;
    default:
      break;
  }
  if (state_ != State::kHeader && state_ != State::kLabel) return write(byte, update);
  held_ += byte;
  if (state_ == State::kHeader) {
    if (held_.size() > kLongestHeader) release(State::kContent, update);
  } else if (held_ == kThoughtLabel) {
    enter(State::kReasoning, update);
  } else if (!kThoughtLabel.starts_with(held_)) {
    release(State::kReasoning, update);
  }
}

void ChannelParser::write(char byte, Update& update) {
  if (state_ == State::kCall || is_marker(byte)) {
    if (state_ != State::kReasoning && byte != kChannelMarker) update.text += byte;
    return;
  }
  if (fresh_ && is_white(byte)) return;
  const bool reasoning = state_ == State::kReasoning;
  std::string& text = reasoning ? update.reasoning : update.text;
  const bool follows_a_block = std::exchange(reasoning ? has_reasoning_ : has_content_, true);
  if (std::exchange(fresh_, false) && follows_a_block) text += "\n\n";
  if (reasoning && is_white(byte)) {
    space_ += byte;
  } else {
    text.append(std::exchange(space_, {})).push_back(byte);
  }
}

void ChannelParser::enter(State state, Update& update) {
  if (state_ == State::kCall) update.text += kCallEndMarker;
  state_ = state;
  held_.clear();
  space_.clear();
  fresh_ = true;
}

// The recipient stands before the channel or after it. One on the channel of reasoning is a built-in tool,
// such as python, unless it is among the functions.
void ChannelParser::open_body(Update& update) {
  constexpr std::string_view kNamespace = "functions.";
  const bool analysis = word_after(held_, {&kChannelMarker, 1}).starts_with("analysis");
  const std::string_view recipient = word_after(held_, "to=");
  const bool function = recipient.starts_with(kNamespace);
  if (recipient.empty()) return enter(analysis ? State::kReasoning : State::kContent, update);
  if (!takes_calls_ || (analysis && !function)) return enter(State::kReasoning, update);
  update.text += kCallMarker;
  update.text += recipient.substr(function ? kNamespace.size() : 0);
  update.text += kArgumentsMarker;
  enter(State::kCall, update);
}

void ChannelParser::release(State state, Update& update) {
  const std::string text = std::exchange(held_, {});
  enter(state, update);
  for (const char byte : text) write(byte, update);
}

}  // namespace longreach
