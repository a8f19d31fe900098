#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/model_parts.h"
#include "engine/reader.h"
#include "engine/search/passages.h"
#include "engine/store.h"

namespace longreach {

// The end of a prompt. The user wrote the tokens from `first` up to `end`.
struct Question {
  std::vector<Token> tokens;
  std::int64_t first = 0;
  std::int64_t end = 0;
};

// How many tokens an answer rereads, if it does.
std::int64_t reread_budget(const models::DecoderConfig& config, const ReaderOptions& options,
                           std::int64_t trained_length);

// A prompt is the template's opening, the documents, the question, and the template's closing. All up to the
// question is the same for every question, and is tokenized once.
struct Corpus::Parts {
  Parts(const Model::Parts& source, std::vector<Document> documents, ReaderOptions reader_options);

  PromptMap map() const { return {text, encoding.offsets, extents}; }

  // What follows the documents. If there are none, that is the whole prompt.
  Question encode_question(std::string_view question) const;
  // The most tokens that an answer to it may have. Throws std::runtime_error if that is none.
  std::int64_t answer_limit(const Question& question) const;
  // A whole prompt, with these passages in place of the documents.
  std::vector<Token> reread_tokens(std::span<const Extent> passages, std::string_view question) const;
  // What the store keeps of the user's own.
  Input input() const;
  Source source_of(const Extent& passage) const;

  const Model::Parts& model;
  ReaderOptions options;
  std::vector<models::Segment> opening;
  std::vector<models::Segment> closing;

  std::string text;  // The opening and the documents.
  models::Encoding encoding;
  // For each document: its name and path, where its text lies, and the line on which that starts.
  std::vector<std::string> names;
  std::vector<std::string> paths;
  std::vector<Extent> extents;
  std::vector<std::int64_t> first_lines;
  std::size_t shared_folder = 0;  // The bytes at the start of each path that its heading leaves out.

 private:
  std::size_t document_of(const Extent& passage) const;
  std::string heading(std::size_t document) const;
  models::Encoding encode_to_end(std::vector<models::Segment> start, std::string user_text) const;
};

}  // namespace longreach
