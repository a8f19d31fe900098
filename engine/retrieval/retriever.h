#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/context.h"
#include "engine/prompt/query.h"
#include "engine/prompt/text_cache.h"
#include "storage/image_rows.h"

// All that the scheduler knows of retrieval.
namespace longreach {

// A score from 0 to 1, as of a reranker's logit.
inline double sigmoid(double logit) { return 1 / (1 + std::exp(-logit)); }

// What a request does with what it finds.
struct Retrieval {
  enum class Use : std::uint8_t {
    kFocus,    // Attention over the whole text favours it.
    kCite,     // It only gives the sources of an answer from the whole text.
    kRestate,  // It is also said again before the question.
    kReread,   // The answer comes from it alone.
  };

  Use use = Use::kReread;
  std::int64_t tokens = 0;    // The most of passages.
  bool condenses = false;     // Whether only their best sentences are reread.
  bool by_attention = false;  // Whether a focus comes from the model's attention alone.
};

struct Findings {
  std::vector<std::int64_t> hits;  // The tokens that the question points to, best first.
  std::vector<Passage> passages;   // The best first.
  bool relevant = true;            // Whether any seems to bear on the question.
  std::vector<Passage> reading;    // The same, or parts of them, in the order in which they are to be read.
  std::string quote;               // Their best sentences, which are said once more.
  std::vector<float> heat;         // These two are as in Answer.
  bool spread_thin = false;
};

// What an answer's sources say of it.
struct Verdict {
  std::optional<double> support;  // These two are as in Answer.
  bool doubtful = false;
  std::optional<std::size_t> used;  // Of the passages.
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

  // These two are for when it is done. The second is like scan(), and takes the log-probability of the
  // likeliest token at each step.
  virtual const Findings& findings() const = 0;
  virtual Verdict check(std::string_view answer, std::span<const float> log_probabilities) const = 0;
};

// What is known of one prompt's text, for any number of searches. None may be running while it changes.
class Index {
 public:
  virtual ~Index() = default;

  // Follows the prompt, of which so many bytes are as they were. It uses no engine.
  virtual void update(std::int64_t unchanged_bytes) = 0;
  // For keep_rows(), on a context that will have so many tokens. Without that, embeddings are found in the
  // store, but none is added.
  virtual std::vector<storage::RowsShape> stored_rows(std::int64_t prefilled) const = 0;
  virtual std::int64_t unembedded_bytes() const = 0;
  // About a page's work, if there is any such text.
  virtual void embed_some() = 0;

  // Takes the first step, which is all that needs `text`. That holds the prompt up to the query's end, or
  // only its start, or nothing. The query and the index must outlive the result.
  virtual std::unique_ptr<Search> search(const Query& query, const Retrieval& retrieval, const Context& text,
                                         const Observer& observer) = 0;
};

class Retriever {
 public:
  virtual ~Retriever() = default;

  // An empty one. Only those with the same salt share what is stored. Any thread may call it. The prompt and
  // the retriever must outlive the result.
  virtual std::unique_ptr<Index> make_index(const Prompt& prompt, std::string salt = {},
                                            CacheAccess recent = {}) = 0;
  // What Index::stored_rows() would give of the text alone. It needs none of the prompt's tokens.
  virtual std::vector<storage::RowsShape> stored_rows(const Prompt& prompt, std::string salt) const = 0;
};

// Gives the store `input` without any pages, so that it keeps the context's rows. One that cannot be written
// draws a warning.
void keep_without_pages(Context& context, Input input, const Observer& observer);

// Embeds all that is left, and reports Stage::kIndex.
void embed_all(Index& index, const Observer& observer);

// The most that a retriever keeps of embeddings that are not stored: those of about a million tokens.
inline constexpr std::int64_t kRecentRowsBytes = 8 << 20;

// The engine must outlive it.
std::unique_ptr<Retriever> make_retriever(Engine& engine);

// How many tokens an answer rereads, if it does. Without a trained length, it is the most for any.
std::int64_t reread_budget(const models::DecoderConfig& config, std::optional<std::int64_t> asked,
                           std::optional<std::int64_t> trained_length = {});

// Whether it answers better from a few sentences than from the passages that hold them.
bool is_small_reader(const models::DecoderConfig& config);

// The most tokens that a search or its short prompt takes, on a text of so many. `framing` is those of a
// short prompt without passages.
std::int64_t retrieval_tokens(const models::DecoderConfig& config, std::int64_t reread,
                              std::int64_t text_tokens, const ImageLoad& images, std::int64_t framing);
// The same for a search alone, but for its question.
std::int64_t search_tokens(std::int64_t text_tokens);

}  // namespace longreach
