#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/context.h"
#include "engine/prompt/query.h"

// All that the scheduler knows of retrieval.
namespace longreach {

struct Findings {
  std::vector<std::int64_t> hits;  // The tokens that the question points to, best first.
  Rereading rereading;             // Empty, unless that was asked for.
  std::vector<float> heat;         // These two are as in Answer.
  bool spread_thin = false;
};

struct Support {
  double share = 0;  // As Answer::support.
  bool doubtful = false;
};

// The search for one question, in steps of about a page's work, so that other requests can run in between. It
// takes one context at most.
class Search {
 public:
  enum class Next : std::uint8_t {
    kScan,     // Call scan().
    kAdvance,  // Call advance().
    kForward,  // Put chunk() in a forward pass.
    kDone,
  };

  virtual ~Search() = default;

  virtual Next next() const = 0;
  // It goes through the text, and uses no engine, so any thread may call it.
  virtual void scan() = 0;
  virtual void advance(const Observer& observer) = 0;
  virtual Context::Chunk chunk() = 0;

  // These two are for when it is done. The second is like scan(), and gives nothing if it cannot tell.
  virtual const Findings& findings() const = 0;
  virtual std::optional<Support> check(std::string_view answer) const = 0;
};

class Retriever {
 public:
  virtual ~Retriever() = default;

  // Takes the first step, which is all that needs `text`. That holds the prompt up to the query's end, or
  // only its start, and then the rest is searched by its words alone. With a `reread` of 0, only hits are
  // found. The prompt, the query and the retriever must outlive the result.
  virtual std::unique_ptr<Search> start(const Prompt& prompt, const Query& query, std::int64_t reread,
                                        const Context& text, const Observer& observer) = 0;
};

// The engine must outlive it.
std::unique_ptr<Retriever> make_retriever(Engine& engine);

// How many tokens an answer rereads, if it does. Without a trained length, it is the most for any.
std::int64_t reread_budget(const models::DecoderConfig& config, std::optional<std::int64_t> asked,
                           std::optional<std::int64_t> trained_length = {});

// The most tokens that a search or its short prompt takes, on a text of so many. `framing` is those of a
// short prompt without passages.
std::int64_t retrieval_tokens(const models::DecoderConfig& config, std::int64_t reread,
                              std::int64_t text_tokens, const ImageLoad& images, std::int64_t framing);

}  // namespace longreach
