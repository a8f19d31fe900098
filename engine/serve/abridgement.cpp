#include "engine/serve/abridgement.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/prompt/encode.h"
#include "engine/prompt/message.h"
#include "engine/search/sentences.h"

namespace longreach::serve {
namespace {

using enum Abridgement::Fate;

// At about four bytes a token, a system message may take a quarter of the trained length, and another an
// eighth.
std::int64_t whole_bytes(const Message& message, std::int64_t trained_length) {
  constexpr std::int64_t kLeast = 2048;
  return std::max(kLeast, message.role == "system" ? trained_length : trained_length / 2);
}

// A user's question, or else the start and the end, where instructions and conclusions are.
std::string shortened(const Message& message, std::int64_t trained_length) {
  const std::string_view text = message.content;
  if (!is_bulky(message, trained_length)) return message.content;
  if (message.role == "user")
    return words_beside_pictures(text).value_or(std::string(split_message(text).question));
  const std::int64_t each = whole_bytes(message, trained_length) / 8;
  const std::int64_t size = std::ssize(text);
  return fmt::format("{}\n[...]\n{}", widen_to_sentences(text, {0, each}).of(text),
                     widen_to_sentences(text, {size - each, size}).of(text));
}

// Messages that are kept or dropped together, since templates insist on the order of roles.
struct Run {
  std::string_view opening_role;
  std::size_t least = 0;
  std::size_t most = 0;
  std::int64_t tokens = 0;
};

// Where the last runs of the messages start that fit in the limits.
std::size_t start_of_last(const Model::Parts& model, std::span<const Message> messages, Run limits,
                          std::int64_t trained_length) {
  constexpr std::int64_t kMarkupTokens = 5;
  std::size_t start = messages.size();
  for (std::size_t i = start, runs = 0; i-- > 0 && runs < limits.most;) {
    const Message& message = messages[i];
    if (message.role == "system") continue;
    const models::Segment kept{shortened(message, trained_length) + message.fields};
    limits.tokens -= kMarkupTokens + std::ssize(encode_prompt(model, {&kept, 1}).tokens);
    if (limits.tokens < 0 && runs >= limits.least) break;
    if (message.role != limits.opening_role && i > 0) continue;
    start = i;
    ++runs;
  }
  return start;
}

}  // namespace

bool is_bulky(const Message& message, std::int64_t trained_length) {
  return reading_bytes(trimmed(message.content)) > whole_bytes(message, trained_length);
}

std::optional<Abridgement> abridge(const Model::Parts& model, const Chat& chat, std::int64_t trained_length) {
  const std::span messages = chat.messages;
  const auto last = std::ranges::find(messages.rbegin(), messages.rend(), "user", &Message::role);
  if (last == messages.rend()) return std::nullopt;
  const std::size_t asking = messages.rend() - last - 1;
  const std::int64_t quarter = trained_length / 4;
  const std::size_t recent =
      start_of_last(model, messages.first(asking),
                    {"user", 0, kMostRecentTurns, std::min(kRecentTokens, quarter)}, trained_length);
  // What follows the question is calls of tools, and their results.
  const std::size_t latest = asking + 1 +
                             start_of_last(model, messages.subspan(asking + 1),
                                           {"assistant", 1, messages.size(), quarter}, trained_length);

  Abridgement result{{.variables = chat.variables}};
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const Message& message = messages[i];
    const bool kept = message.role == "system" || (recent <= i && i <= asking) || i >= latest;
    result.fates.push_back(!kept ? kDropped : is_bulky(message, trained_length) ? kShortened : kWhole);
    if (i == asking) result.asking = result.chat.messages.size();
    if (kept)
      result.chat.messages.push_back({message.role, shortened(message, trained_length), message.fields});
  }
  return result;
}

}  // namespace longreach::serve
