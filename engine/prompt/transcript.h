#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/prompt/query.h"
#include "engine/store.h"

namespace longreach {

// One addition to a prompt: documents that were given together, other text, or a question and its answer.
struct Step {
  Span::Kind kind = Span::Kind::kLoad;
  std::vector<Document> texts;
};

// Steps as the store keeps them: docs/store-format.md has the roles.
std::vector<InputPart> to_parts(std::vector<Step> steps, bool after_load = false);
// The way back, on which a document gets its path for a name. A system prompt is passed over. Throws
// std::runtime_error for parts that no steps give.
std::vector<Step> to_steps(std::vector<InputPart> parts);

inline constexpr const char* kSystemRole = "system";

// A question and its answer, where they lie in a transcript.
struct Turn {
  Extent question;
  Extent answer;
};

// The long part of a prompt: the template's opening, and then documents and turns as they came. It grows
// at its end, and each addition is tokenized with no more than the line before it. The model must outlive it.
class Transcript : public Prompt {
 public:
  // All that it takes to go back to an earlier end.
  struct Mark {
    std::size_t spans = 0;
    std::int64_t bytes = 0;
    std::int64_t turns = 0;
    bool several_files = false;
    ImageLoad image_load;
    // The end of the text, from a token that nothing appended can change.
    Segments unsettled;
    std::int64_t settled_bytes = 0;
    std::int64_t settled_pictures = 0;
  };

  // Throws std::invalid_argument for options that make no sense.
  Transcript(const Model::Impl& source, ReaderOptions reader_options);

  // Throws std::invalid_argument for a document without text, and std::runtime_error for an image that the
  // model cannot take.
  void add(Step step);
  // Appends to the last span, as it is.
  void extend(std::string_view more);
  Mark mark() const;
  // Drops all that has come since.
  void rewind(Mark mark);
  // Those that would build it again, from the span that starts one.
  std::vector<Step> steps(std::size_t first_span = 0) const;
  // What the store keeps of the user's own.
  Input input() const;

  std::vector<Turn> turns() const;
  // The extents of the pictures whose file's name is in the question, unless that file has text too.
  std::vector<Extent> pictures_named_in(std::string_view question) const;

  // What follows the transcript. If that is empty, this is the whole prompt.
  Question encode_question(std::string_view question) const;
  // The most tokens that an answer to it may have. Throws std::runtime_error if that is none.
  std::int64_t answer_limit(const Question& question) const;
  // Which limit that was.
  AnswerLimit limit_behind(std::int64_t answer_limit) const;
  // A message as a question on the transcript. The last turns that a model of `trained_length` has room for
  // are reread whole.
  Query query(std::string_view question, std::int64_t trained_length = 0) const;

  const Model::Impl& model;
  ReaderOptions options;
  std::shared_ptr<const Encoders> encoders;  // If set, they tell what a question is for.
  // How many of its first tokens have not changed since its owner last set this.
  std::int64_t unchanged = 0;

 private:
  // For the system prompt, these turns, passages and the question.
  Layout layout(std::string_view question, std::span<const Turn> recent) const;
  // What comes before a user's text. At the very start, that is `opening`.
  Segments lead(const Segments& opening) const;
  void write(Segments segments);
  SharedPicture take_picture(Document& document);
  void add_span(Span span, Document document);
  void encode();

  Frame frame_;
  std::optional<Joints> joints_;  // From the first turn on.
  Mark state_;                    // But for its `spans`, `bytes` and `image_load`.
};

}  // namespace longreach
