#include "tools/python/keywords.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <vector>

#include "tools/json.h"
#include "tools/options/command_options.h"
#include "tools/options/usage.h"

namespace longreach::tools::python {
namespace {

Json options_of(const CLI::App& command) {
  std::vector<Json> options;
  for (const OptionUsage& option : usage_of(command).options) {
    const auto policy = command.get_option(option.names.front())->get_multi_option_policy();
    options.push_back(
        Json::object({{"names", Json::array(std::vector<Json>(option.names.begin(), option.names.end()))},
                      {"kind", option.kind},
                      {"repeats", policy == CLI::MultiOptionPolicy::TakeAll}}));
  }
  return Json::array(options);
}

}  // namespace

std::string describe_options() {
  CLI::App app;
  AskCommand ask;
  ChatCommand chat;
  return Json::object(
             {{"ask", options_of(add_command(app, ask))}, {"chat", options_of(add_command(app, chat))}})
      .text();
}

}  // namespace longreach::tools::python
