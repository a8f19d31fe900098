#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/engine.h"
#include "engine/image.h"
#include "models/text/chat_template.h"

// Many requests on one engine: their answers decode together, and long prompts are read in between.
namespace longreach {

using models::Chat;
using models::Message;

struct ServiceOptions {
  EngineOptions engine{.batch = 8};  // Its `kept_tokens`, `batch_tokens` and `shared` have no effect.
  // Of a prompt and its answer. By default it is what the disk has room for, up to 1M tokens.
  std::optional<std::int64_t> context_limit;
  // The defaults for a request's fields of these names.
  std::optional<std::int64_t> reread;
  std::int64_t max_tokens = 4096;
  std::int64_t queue = 64;  // The submissions that may wait, beyond the batch.
  bool keep = true;         // Whether prompts go into the store, through which requests share their pages.
  std::optional<std::int64_t> max_tiles;  // As in ReaderOptions, for an image that has no limit of its own.
};

// An image in a user's message.
struct Attachment {
  std::int64_t message = 0;
  std::int64_t byte =
      0;  // Where it stands in the content. What parts it from the text is the model's to add.
  ImageFile file;
  std::optional<std::int64_t> max_tiles;
};

// As a request's max_tokens: only the limits on any answer and on the context end it.
inline constexpr std::int64_t kNoTokenLimit = -1;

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
};

enum class Finish { kStop, kLength };

// More of one answer.
struct Update {
  // About what it takes beside its own size.
  std::int64_t heap_bytes() const;

  std::int64_t choice = 0;  // Counted through all the requests of a submission.
  std::string text;         // Valid UTF-8.
  std::vector<ScoredToken> tokens;
  std::optional<Finish> finish;
  std::optional<std::vector<Excerpt>> sources;  // With the finish of a request's first choice, if it reread.
};

struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;     // Of those, the ones that came from the store.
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

namespace serve {
class Mailbox;
}

// The answers to one submission, for one thread to collect. When it goes, work on them stops within a page.
class Ticket {
 public:
  Ticket(std::shared_ptr<serve::Mailbox> mailbox, bool reasoning);
  Ticket(Ticket&&) noexcept = default;
  Ticket& operator=(Ticket&&) = delete;
  ~Ticket();

  // What has come since the last call, which may be nothing. Throws what a request failed with.
  std::vector<Update> wait(std::chrono::milliseconds patience);
  // Whether wait() has given every choice's finish.
  bool done() const;
  Usage usage() const;
  // About the RAM of what wait() has yet to give. The service waits for no reader, so it grows until then.
  std::int64_t held_bytes() const;
  // Whether the template has opened a block of reasoning, which the answers go on with.
  bool starts_reasoning() const { return reasoning_; }

 private:
  std::shared_ptr<serve::Mailbox> mailbox_;
  bool reasoning_;
};

// One thread calls work() and close(), and any may call the rest. The model must outlive it.
class Service {
 public:
  // Throws as an Engine does. The observer gets the progress of loading, and later warnings and notes.
  Service(const Model& model, const ServiceOptions& options, Observer observer = {});
  ~Service();

  // Tokenizes on the caller's thread. Throws QueueFull, ServiceClosed, and std::invalid_argument or its
  // ContextTooLong for a request that cannot be served.
  Ticket submit(std::vector<Request> requests);

  // Does one step: a page of a prompt, a search, or a token of every answer. If there is none, it waits so
  // long for a submission, and returns false. Only a failure of the device passes through.
  bool work(std::chrono::milliseconds patience);
  // Fails all that is unfinished with ServiceClosed. The pages that were read are saved.
  void close();

  ServiceStats stats() const;
  std::int64_t context_limit() const;
  // The tokens that a request rereads if it asks to, and names no number.
  std::int64_t usual_reread() const;
  // The checkpoint's, if it names one.
  std::optional<float> temperature() const;
  // The most that the store may take. 0 if it keeps nothing.
  std::int64_t store_bytes() const;
  // For the thread that works.
  const Engine& engine() const;

  // Whether the model's template knows of blocks of reasoning.
  bool reasons() const;
  bool takes_tools() const;
  bool sees() const;
  std::string_view bytes_of(Token token) const;
  bool is_control(Token token) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace longreach
