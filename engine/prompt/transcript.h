#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/model_parts.h"
#include "engine/prompt/frame.h"
#include "engine/prompt/step.h"
#include "engine/search/prompt_map.h"

namespace longreach {

// A question and its answer, where they lie in a transcript.
struct Turn {
  Extent question;
  Extent answer;
};

// What a prompt's images take.
struct ImageLoad {
  std::int64_t bytes = 0;  // Of all the files.
  std::int64_t tokens = 0;
  // Of the largest.
  std::int64_t most_pixels = 0;
  std::int64_t most_tokens = 0;
};

// The long part of a prompt: the template's opening, and then documents and turns as they came. It grows
// at its end, and each addition is tokenized with no more than the line before it. The model must outlive it.
class Transcript {
 public:
  // All that it takes to go back to an earlier end.
  struct Mark {
    std::size_t pieces = 0;
    std::int64_t bytes = 0;
    std::int64_t turns = 0;
    bool several_files = false;
    ImageLoad image_load;
    // The end of the text, from a token that nothing appended can change.
    Segments unsettled;
    std::int64_t settled_bytes = 0;
    std::int64_t settled_pictures = 0;
  };

  // One text of a step.
  struct Piece {
    Step::Kind kind = Step::Kind::kLoad;
    bool starts_step = false;
    std::string name;
    std::string path;
    std::string heading;              // Over its passages.
    std::vector<Landmark> landmarks;  // From the start of its extent, where the first is.
    SharedPicture picture;            // With one, its text is that one's mark.
  };

  // Throws std::invalid_argument for options that make no sense.
  Transcript(const Model::Parts& source, ReaderOptions reader_options);

  // Throws std::invalid_argument for a document without text, and std::runtime_error for an image that the
  // model cannot take.
  void add(Step step);
  // Appends to the last piece, as it is.
  void extend(std::string_view more);
  Mark mark() const;
  // Drops all that has come since.
  void rewind(Mark mark);
  // Those that would build it again, from the piece that starts one.
  std::vector<Step> steps(std::size_t first_piece = 0) const;
  // What the store keeps of the user's own.
  Input input() const;

  std::int64_t tokens() const { return std::ssize(encoding.tokens); }
  PromptMap map() const { return {text, encoding.offsets, extents}; }
  Source source_of(const Extent& passage) const;
  ImageLoad image_load() const { return state_.image_load; }
  // The extents of those whose file's name is in the question, unless that file has text too.
  std::vector<Extent> pictures_named_in(std::string_view question) const;

  // What follows the transcript. If that is empty, this is the whole prompt.
  Question encode_question(std::string_view question) const;
  // The most tokens that an answer to it may have. Throws std::runtime_error if that is none.
  std::int64_t answer_limit(const Question& question) const;
  // Which limit that was.
  AnswerLimit limit_behind(std::int64_t answer_limit) const;
  // A whole prompt: the `recent` turns, and a message of these passages, any subject, and the question.
  std::vector<Token> reread_prompt(std::span<const Extent> passages, std::string_view question,
                                   std::span<const Turn> recent = {}, Extent subject = {}) const;
  // A whole prompt of one message.
  std::vector<Token> message_tokens(std::string_view message) const;

  const Model::Parts& model;
  ReaderOptions options;
  std::string text;
  models::Encoding encoding;
  std::vector<Piece> pieces;
  std::vector<Extent> extents;  // Of each piece's text. Only an answer's may be empty.
  // How many of its first tokens have not changed since its owner last set this.
  std::int64_t unchanged = 0;

 private:
  // What comes before a user's text. At the very start, that is `opening`.
  Segments lead(const Segments& opening) const;
  void write(Segments segments);
  SharedPicture take_picture(Document& document);
  void add_piece(Piece piece, Document document);
  void encode();
  Landmark locate(std::size_t piece, std::int64_t byte) const;

  Frame frame_;
  std::optional<Joints> joints_;  // From the first turn on.
  Mark state_;                    // But for its `pieces` and `bytes`.
};

}  // namespace longreach
