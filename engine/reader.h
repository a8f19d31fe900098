#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "engine/image.h"

namespace longreach {

// From this byte of a text on, lines count from `line`, on `page`.
struct Landmark {
  std::int64_t byte = 0;
  std::int64_t line = 1;
  std::optional<std::int64_t> page;

  bool operator==(const Landmark&) const = default;
};

// UTF-8 text with "\n" line ends, or an image.
struct Document {
  std::string name;
  std::string text;
  std::string path;  // What the store lists it as. By default, its name.
  // In order. They lead back to the file, where the text's own lines are not the file's.
  std::vector<Landmark> landmarks;
  ImageFile image;  // With one, there is no text. A landmark may give its page.
};

// A passage that was read again for an answer.
struct Source {
  std::string file;
  std::int64_t line = 0;  // Of the passage's first character, from 1. Where there are pages, within its page.
  std::int64_t last_line = 0;
  std::string text;
  std::optional<std::int64_t> page;  // From 1.
  std::optional<std::int64_t> last_page;
  bool image = false;  // Then it has no text.
};

// How much of a text an answer went through, section by section.
struct Coverage {
  std::int64_t tokens = 0;
  std::int64_t sections = 0;
  std::int64_t contributing = 0;    // The sections that had something to say.
  std::int64_t cut = 0;             // Those that had more to say than there was room for.
  std::int64_t routine_tokens = 0;  // They only repeat the text's usual wording, and were passed over.
};

// What bounds the length of an answer.
enum class AnswerLimit : std::uint8_t {
  kMaxTokens,  // That of ReaderOptions::sampling.
  kContext,    // ReaderOptions::context_limit.
  kLongest,    // kLongestAnswer or kLongestSummary, which no option raises.
  kLoop,       // It was repeating itself, so no higher limit would help.
};

struct Answer {
  std::string text;
  std::vector<Source> sources;  // In document order. Empty if nothing was reread.
  std::int64_t context_tokens = 0;
  std::int64_t generated_tokens = 0;
  bool complete = false;           // False if a limit ended it.
  std::int64_t cached_tokens = 0;  // Of the context, those that came from the store.
  // From 0 to 1: how much of the question the sources say, where they say the answer. None without sources.
  std::optional<double> support;
  bool doubtful = false;  // The support is so low that the sources seem to hold no answer.
  // From 0 to 1, for equal stretches of the text: how much attention the question paid to each. Empty without
  // a search.
  std::vector<float> heat;
  bool spread_thin = false;  // The question points to no place in particular, and so is one for survey().
  std::optional<Coverage> coverage;  // Of a survey.
  std::int64_t unread_tokens = 0;    // The end of a conversation that a hurried answer did not wait for.
  AnswerLimit limit = AnswerLimit::kMaxTokens;  // The one that ended it, unless it is complete.
};

struct ReaderOptions {
  std::optional<std::string> system;
  // Tokens of the text to read again before an answer; 0 is none. By default it rereads whenever attention
  // prunes.
  std::optional<std::int64_t> reread;
  SamplingOptions sampling;  // A repetition penalty that is not set is none, whatever the checkpoint's.
  // A limit on the documents, a question and its answer together. The answer ends there.
  std::optional<std::int64_t> context_limit;
  std::optional<AttentionMode> attention;  // Overrides the engine's.
  bool focus = true;  // Whether an answer that rereads nothing still heeds most what a search finds.
  // Of each image's grid, from 1 to 40. By default, what the model's authors use.
  std::optional<std::int64_t> max_tiles;
  bool allow_loops = false;  // Whether an answer that repeats itself goes on to its limit.
};

inline constexpr std::int64_t kLeastReread = 64;
inline constexpr std::int64_t kLargestDefaultReread = 2048;

// A question as it follows reread passages. Marked as one, it is answered more surely and more briefly.
std::string mark_question(std::string_view question);

// How many tokens an answer reads again under these options, if it does.
std::int64_t reread_tokens(const Engine& engine, const ReaderOptions& options);

// Documents as the start of a prompt. It needs no weights, so its length can go into an Engine's plan. The
// model must outlive it.
class Corpus {
 public:
  Corpus(const Model& model, std::vector<Document> documents, ReaderOptions options);
  ~Corpus();

  // The tokens that a Reader ingests.
  std::int64_t tokens() const;
  // What an Engine must be planned for, to ingest the documents and answer this question. Throws
  // std::runtime_error if the context limit leaves no room for an answer.
  std::int64_t tokens_needed(std::string_view question) const;
  // The tokens that the question adds to them.
  std::int64_t question_tokens(std::string_view question) const;
  // Makes the options leave room to decode and to store its images.
  void plan_images(EngineOptions& options) const;

  struct Parts;
  const Parts& parts() const { return *parts_; }

 private:
  std::unique_ptr<Parts> parts_;
};

// Answers questions on a corpus, which it reads once. Questions do not see each other. With no documents, a
// question is a plain prompt.
class Reader {
 public:
  // Ingests the corpus, as Context::keep() does. It and the engine must outlive the reader.
  Reader(Engine& engine, const Corpus& corpus, const Observer& observer = {});
  ~Reader();

  // `on_text` gets the answer as it is made, in pieces of valid UTF-8.
  Answer ask(std::string_view question, const std::function<void(std::string_view)>& on_text,
             const Observer& observer = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace longreach
