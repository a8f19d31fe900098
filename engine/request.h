#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/document.h"
#include "engine/image.h"
#include "engine/options.h"
#include "engine/shares.h"
#include "models/text/chat_template.h"

// What goes into the scheduler, and what comes out.
namespace longreach {

using models::Chat;
using models::Message;
using models::Token;

// An image in a user's message.
struct Attachment {
  std::int64_t message = 0;
  std::int64_t byte = 0;  // Where it stands in the content. The model's own separators are added around it.
  ImageFile file;
  std::optional<std::int64_t> max_tiles;
};

// A text that a message names, and does not hold.
struct NamedDocument {
  std::int64_t message = 0;
  std::shared_ptr<const Document> document;  // It is no image.
};

// As a request's max_tokens: only the limits on any answer and on the context end it.
inline constexpr std::int64_t kNoTokenLimit = -1;

// Under Request::mark_calls, these bytes stand in an answer for the tokens that delimit calls of tools. UTF-8
// has none of them, so text that only spells such a token is never taken for it.
inline constexpr char kCallMarker = '\xF5';
inline constexpr char kCallEndMarker = '\xF6';
inline constexpr char kArgumentsMarker = '\xF7';  // Between a function's name and its JSON.
inline constexpr char kQuoteMarker = '\xF8';      // Around a string of Gemma's, and before Mistral's call id.

inline bool is_marker(char byte) { return static_cast<unsigned char>(byte) >= 0xF5; }

inline std::string without_markers(std::string_view text) {
  std::string plain(text);
  std::erase_if(plain, is_marker);
  return plain;
}

// How a template is given the calls of an earlier turn. One that would leave out their field gets them in the
// content, in the form in which its model writes them.
enum class PastCalls : std::uint8_t { kField, kBlocks, kList };

// What a caller that offers tools must know of a model.
struct ToolForm {
  PastCalls past_calls = PastCalls::kField;
  bool calls_in_text = true;  // Whether it may call without a marker: by <tool_call>, or by JSON alone.
  bool harmony = false;       // Whether its template is of gpt-oss's kind, and takes that one's fields.
};

struct Request {
  // A conversation, a text to continue, or its tokens. Nothing in a conversation becomes a control token.
  std::variant<Chat, std::string, std::vector<Token>> prompt;
  std::optional<std::int64_t> max_tokens;  // Without it, the context limit may end the answer too.
  SamplingOptions sampling;                // But for its max_tokens. Each further choice adds 1 to the seed.
  std::int64_t choices = 1;
  std::vector<std::string> stops;  // The answer ends before the first of these to be completed.
  // If set, each token comes with its log-probability, and with this many of the likeliest.
  std::optional<std::int64_t> alternatives;
  bool echo = false;  // Whether the prompt comes back before each answer.
  // As in ReaderOptions, but by default only a prompt beyond the trained length is reread.
  std::optional<std::int64_t> reread;
  std::vector<Attachment> images;       // In order, and only with a conversation.
  bool parse_special = false;           // Whether a text to continue may spell control tokens.
  bool continue_final_message = false;  // Whether the answer goes on with a conversation's last message.
  std::string cache_salt;               // Only requests with the same salt share pages.
  bool store = true;                    // If not, it may reuse stored pages, but leaves nothing in the store.
  // Whether an answer's <think> block goes to Update::reasoning. What control tokens delimit always does.
  bool split_reasoning = false;
  // As in ReaderOptions, but by default only for a prompt that is reread. Such a request must be alone in its
  // submission, with one choice and no scores.
  std::optional<bool> whole;
  bool mark_calls = false;  // Whether Update::text has the markers of calls.
  // Only with a conversation. Its answer comes from their best passages, and they are not prefilled. With a
  // `reread` of 0, or with `echo`, they are put at the start of their messages instead.
  std::vector<NamedDocument> documents;
  // Whether an answer that repeats itself is ended, unless it is endless or has a grammar.
  bool ends_loops = false;
};

// The model's own, before any bias, penalty or temperature.
struct Odds {
  Token token = 0;
  float log_probability = 0;
};

struct ScoredToken {
  // About what it takes beside its own size.
  std::int64_t heap_bytes() const;

  Odds taken;  // NaN for the first of a prompt.
  std::vector<Odds> likeliest;
};

// A passage that was read again.
struct Excerpt {
  std::int64_t message = 0;  // 0 for a prompt that is no conversation.
  std::int64_t line = 0;     // Within the message, from 1.
  std::int64_t last_line = 0;
  std::string text;
  std::optional<std::int64_t> image;  // If it is one, its place among those of its message, from 0.
  // The rest is as in Source. Only a prompt of documents has files and pages.
  std::string file;
  std::optional<std::int64_t> page;
  std::optional<std::int64_t> last_page;
  std::optional<double> score;
  bool used = false;
  std::optional<std::int64_t> document;  // Its place in Request::documents, if it is from one of those.
  std::int64_t byte = 0;                 // Where it starts in that one's text.
};

enum class Finish { kStop, kLength, kRepetition };  // The last is for a loop.

// More of one answer.
struct Update {
  // About what it takes beside its own size.
  std::int64_t heap_bytes() const;

  std::int64_t choice = 0;  // Counted through all the requests of a submission.
  std::string text;         // Valid UTF-8, but for any markers of calls.
  std::vector<ScoredToken> tokens;
  std::optional<Finish> finish;
  std::optional<std::vector<Excerpt>> sources;  // With the finish of a request's first choice, if it reread.
  // With the same, if it searched. They are as in Answer.
  std::optional<double> support;
  bool doubtful = false;
  std::vector<float> heat;
  bool spread_thin = false;
  std::string reasoning;             // It comes before the text that it leads to.
  std::optional<Coverage> coverage;  // With the finish, if it went through every section.
};

struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;     // Of those, the ones that were not computed again.
  std::int64_t generated_tokens = 0;  // With any that ended an answer.
};

struct ServiceStats {
  std::int64_t running = 0;
  std::int64_t waiting = 0;
  std::int64_t abandoned = 0;        // Failed, or left by their clients.
  std::int64_t computed_tokens = 0;  // Of prompts, and of what was reread.
  std::int64_t decode_steps = 0;
  Usage usage;  // Of all that have been admitted.
  TierUse tiers;
  std::int64_t encoded_tiles = 0;
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;  // Of those.
};

struct Embeddings {
  std::vector<std::vector<float>> vectors;  // One for each text, of length 1.
  std::int64_t tokens = 0;
};

struct Relevance {
  std::vector<float> scores;  // One for each text, from 0 to 1.
  std::int64_t tokens = 0;
};

struct ContextTooLong : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};
struct QueueFull : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct ServiceClosed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace longreach
