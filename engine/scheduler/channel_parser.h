#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/prompt/answer_form.h"
#include "engine/scheduler/engine_request.h"

namespace longreach {

// Sorts an answer into reasoning and text by its markers: those around a block of reasoning, and those of
// Harmony's messages. Of them it leaves only the markers of calls, and it writes a message with a recipient
// as kCallMarker, the name, kArgumentsMarker and the body. How the answer is split changes nothing.
class ChannelParser {
 public:
  // Unless it `takes_calls`, a message with a recipient is reasoning.
  ChannelParser(ReasoningSyntax syntax, Reasoning start, bool takes_calls);

  // Adds what is now certain to the update's reasoning and text.
  void push(std::string_view piece, bool last, Update& update);

 private:
  enum class State : std::uint8_t { kHeader, kLabel, kReasoning, kContent, kCall };

  void take(char byte, Update& update);
  void write(char byte, Update& update);
  void enter(State state, Update& update);
  void open_body(Update& update);
  // Passes on what was held as a header or a label, and has turned out to be none.
  void release(State state, Update& update);

  ReasoningSyntax syntax_;
  bool takes_calls_;
  State state_;
  std::string held_;     // Of a header or a label.
  std::string space_;    // Of reasoning, which ends with none.
  bool fresh_;           // Whether this block has had only white space.
  bool marked_ = false;  // Whether any marker has come.
  bool has_reasoning_ = false;
  bool has_content_ = false;
};

}  // namespace longreach
