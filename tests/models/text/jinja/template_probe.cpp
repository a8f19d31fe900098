// Shows the Python tests what a chat template writes.
//
//   template_probe CHAT_TEMPLATE.JINJA
//
// Each line of input is a JSON object, with the messages and any other variables. Each line of output is the
// prompt as a JSON string, or null if the template refuses them or fails.

#include <iostream>

#include <nlohmann/json.hpp>

#include "models/error.h"
#include "models/text/chat_template.h"

namespace longreach::models {
namespace {

using nlohmann::ordered_json;

ordered_json prompt_of(ordered_json variables, const ChatTemplate& layout) try {
  Chat chat;
  for (const ordered_json& message : variables.at("messages"))
    chat.messages.push_back({message.at("role"), message.at("content"), message.dump()});
  variables.erase("messages");
  chat.variables = variables.dump();
  std::string prompt;
  for (const Segment& segment : layout.render(chat, std::time(nullptr))) prompt += segment.text;
  return prompt;
} catch (const ModelError& error) {
  std::cerr << error.what() << '\n';
  return nullptr;
}

}  // namespace
}  // namespace longreach::models

int main(int argc, char** argv) try {
  const longreach::models::ChatTemplate layout(
      {.template_jinja = std::vector<std::string>(argv, argv + argc).at(1)});
  for (std::string line; std::getline(std::cin, line);)
    std::cout << longreach::models::prompt_of(nlohmann::ordered_json::parse(line), layout) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
