#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/prompt/intent.h"

// What a user's message asks. Where there is no classifier, question marks and lengths have to do.
namespace longreach {

bool asks(std::string_view text);

// Its size, with each picture counted as a text of as many tokens.
std::int64_t reading_bytes(std::string_view message);

// About 512 tokens.
inline constexpr std::int64_t kLongMessageBytes = 2048;

struct SplitMessage {
  std::string_view pasted;    // Empty, unless the message is long.
  std::string_view question;  // With all that lies between it and its end of the message.
};

// The question of a long message is what reads most like a request, near either end.
SplitMessage split_message(std::string_view message, const IntentClassifier* classifier = nullptr);

// What a message with pictures says, around and between them. Nothing, if it has none, or is long without
// them.
std::optional<std::string> words_beside_pictures(std::string_view message);

struct Exchange {
  std::string_view question;
  std::string_view answer;
};

// The most turns that a question may lean on, and that are read again with it.
inline constexpr std::size_t kMostRecentTurns = 4;
inline constexpr std::int64_t kRecentTokens = 768;

// The most tokens of those turns. Half of the trained length may go to passages, but a message on the last
// answer needs none, and all of that answer.
inline std::int64_t recent_tokens_for(Intent intent, std::int64_t trained_length) {
  constexpr std::int64_t kLongestRevised = 8192;
  return intent == Intent::kChat ? std::min(kLongestRevised, trained_length / 2)
                                 : std::min(kRecentTokens, trained_length / 4);
}

struct Topic {
  Intent intent = Intent::kLookup;
  // What to search for: the question without its courtesies and rules and, for a follow-up, the earlier
  // exchanges that it leans on.
  std::string words;
};

// A message that has come with a long text leans on no `earlier` exchanges.
Topic topic_of(std::span<const Exchange> earlier, std::string_view question,
               const IntentClassifier* classifier);

}  // namespace longreach
