#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <stdexcept>

#include "tools/chat/repl.h"
#include "tools/documents/input.h"
#include "tools/json_schema.h"
#include "tools/lazy_model.h"
#include "tools/quantity.h"
#include "tools/stored.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

StoredContext find_conversation(const ChatCommand& command, Console& console) {
  const Store store(command.engine.store, [&](std::string_view warning) { console.warn(warning); });
  StoredContext found = find_contexts(*command.resume, store.list(), command.engine.store).front();
  if (found.in_use && !found.input.name.empty() && !command.no_store) {
    throw std::runtime_error(
        fmt::format("'{}' is open in another chat. End that first, or add --no-store to work on a copy.",
                    printable_line(found.input.name)));
  }
  return found;
}

void announce_resumed(const ChatCommand& command, const Conversation& conversation, Console& console) {
  console.note(fmt::format("Resumed {}: {} tokens, {}.", printable_line(*command.resume),
                           format_count(conversation.tokens()),
                           format_counted(std::ssize(conversation.questions()), "turn")));
  for (const FollowedEnd& end : conversation.followed()) {
    const auto same = [&](const std::string& file) { return source_path(file) == end.path; };
    if (std::ranges::none_of(command.followed, same))
      console.note(fmt::format("To go on after line {}: /follow {}", format_count(end.line),
                               printable_line(end.path)));
  }
}

}  // namespace

void run(const ChatCommand& command, Console& console) {
  const auto stored = command.resume ? std::optional(find_conversation(command, console)) : std::nullopt;
  const bool knows_model = stored && !stored->input.model.empty();
  ProgressMeter meter(console);
  LazyModel lazy(!command.model.empty() ? command.model
                 : knows_model          ? stored->input.model
                                        : default_model(command.engine),
                 meter.observer());
  InputReader input(console, command.engine.ram_bytes, command.input);
  input.take_images([&]() -> const Model& { return lazy.get(); });
  const JsonSchemaFile schema(command.json_schema_file, input);
  std::vector<Document> documents;
  for (const std::string& file : command.files) {
    if (file == "-")
      throw std::invalid_argument(
          "standard input has the messages. For a command's output, give <(COMMAND).");
    std::ranges::move(input.read_documents(file), std::back_inserter(documents));
  }
  // Opening and closing a pipe would end its writer.
  for (const std::string& file : command.followed) {
    if (access(file.c_str(), R_OK) != 0) throw unreadable(file, errno);
  }
  const Model& model = lazy.get();
  ConversationOptions options{command.engine, command.reader, !command.no_store};
  schema.apply(model, options.reader, options.engine);
  Conversation conversation(model, std::move(options), stored, meter.observer());
  if (stored) announce_resumed(command, conversation, console);
  Repl repl(command, conversation, console);
  repl.open(std::move(documents));
  repl.run();
}

}  // namespace longreach::tools
