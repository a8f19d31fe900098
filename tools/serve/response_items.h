#pragma once

#include <string>
#include <string_view>

#include "tools/serve/json_body.h"

// The items of the Responses API, and the chat messages that they stand for. What is malformed or not
// supported is std::invalid_argument.
namespace longreach::tools {

// An item's id holds that of its response, so that a reference finds it. `place` tells it from the others
// there.
std::string item_id(std::string_view type, std::string_view response_id, std::string_view place);
std::string response_of_item(std::string_view id);

JsonValue output_text_part(std::string text);

// Gives an item of a request the form in which it is stored and listed: with a type, an id and a status, and
// with content as parts.
void complete_item(JsonValue& item, std::string_view response_id, std::size_t index);

// Reasoning, text and calls that follow each other make one message of the assistant.
class MessageList {
 public:
  void add_system(std::string text);
  void add(JsonValue item);
  JsonValue take() { return std::move(messages_); }

 private:
  // The last message, if it is the assistant's and has none of these keys yet. Otherwise a new one.
  JsonValue& assistant_without(std::initializer_list<const char*> keys);

  JsonValue messages_ = JsonValue::array();
};

}  // namespace longreach::tools
