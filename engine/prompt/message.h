#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

// What a user's message asks. All of it goes by English words, and by question marks.
namespace longreach {

bool asks(std::string_view text);

// Its size, with each picture counted as a text of as many tokens.
std::int64_t reading_bytes(std::string_view message);

struct SplitMessage {
  std::string_view pasted;  // Empty, unless the message is long.
  std::string_view question;
};

// The question of a long message is at its end, unless its start reads more like a request.
SplitMessage split_message(std::string_view message);

// What a message with pictures says, around and between them. Nothing, if it has none, or is long without
// them.
std::optional<std::string> words_beside_pictures(std::string_view message);

// Whether a question leans on the one before it, as "and when was that?" does.
bool is_follow_up(std::string_view question);

struct Exchange {
  std::string_view question;
  std::string_view answer;
};

// The most turns that a question may lean on, and that are read again with it.
inline constexpr std::size_t kMostRecentTurns = 4;
inline constexpr std::int64_t kRecentTokens = 768;

// The words to search for: the question's and, for a follow-up, those of the `earlier` exchanges that it
// leans on.
std::string topic_of(std::span<const Exchange> earlier, std::string_view question);

// Whether a word, in lower case, names a summary.
bool is_summary_word(const std::string& word);

// Whether it asks in so many words for a summary or a list.
bool asks_of_the_whole(std::string_view question);

}  // namespace longreach
