#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <limits>
#include <stdexcept>
#include <tuple>

#include "engine/corpus_parts.h"
#include "engine/sampler.h"
#include "engine/search/unwrap.h"
#include "models/error.h"

namespace longreach {
namespace {

using models::Segment;
using Segments = std::vector<Segment>;

constexpr std::string_view kBreak = "\n\n";
constexpr std::int64_t kLeastReread = 64;
// Some templates print the date. Today's, on the first page, would make every stored page useless tomorrow.
// So the long context has 1 January 2025, at an hour when that is the date in nearly every time zone.
constexpr std::time_t kFixedDate = 1'735'729'200;

// What the model's template puts before and after the text of a user's first message.
std::pair<Segments, Segments> frame_of(const models::ChatTemplate& chat,
                                       const std::optional<std::string>& system, std::time_t now) {
  if (!chat.present()) {
    return {{{chat.bos_token().value_or(""), true}, {system ? *system + std::string(kBreak) : ""}}, {{"\n"}}};
  }
  constexpr std::string_view kMark = "\x01-\x01";  // No filter takes it for white space.
  std::vector<models::Message> messages{{"user", std::string(kMark)}};
  if (system) messages.insert(messages.begin(), {"system", *system});
  const Segments rendered = chat.render(messages, true, now);
  for (auto segment = rendered.rbegin(); segment != rendered.rend(); ++segment) {
    const std::size_t at = segment->text.rfind(kMark);
    if (at == std::string::npos) continue;
    Segments opening(rendered.begin(), segment.base());
    Segments closing(segment.base() - 1, rendered.end());
    opening.back().text.resize(at);
    // A tokenizer takes a list that starts with a user's text to go on from another.
    opening.insert(opening.begin(), {"", true});
    closing.front().text.erase(0, at + kMark.size());
    return {opening, closing};
  }
  throw models::ModelError("The model's chat template leaves out the user's message.\nUse another model.");
}

// The length of the start, up to a slash, that all the paths have.
std::size_t shared_folder_of(const std::vector<std::string>& paths) {
  const auto [least, most] = std::ranges::minmax_element(paths);
  const std::string_view shared(least->begin(), std::ranges::mismatch(*least, *most).in1);
  return shared.rfind('/') + 1;
}

std::int64_t count_lines(std::string_view text) { return std::ranges::count(text, '\n'); }

}  // namespace

Corpus::Parts::Parts(const Model::Parts& source, std::vector<Document> documents,
                     ReaderOptions reader_options)
    : model(source), options(std::move(reader_options)) {
  std::ignore = Sampler(options.sampling);  // Its options are refused now, and not after the ingest.
  if (options.sampling.max_tokens < 1) throw std::invalid_argument("--max-tokens must be 1 or more.");
  if (options.reread && *options.reread != 0 && *options.reread < kLeastReread) {
    throw std::invalid_argument(
        fmt::format("--reread must be 0, to turn it off, or at least {} tokens.", kLeastReread));
  }
  options.sampling.max_tokens = std::min(options.sampling.max_tokens, kLongestAnswer);
  std::tie(opening, closing) = frame_of(model.chat, options.system, std::time(nullptr));
  if (documents.empty()) return;

  Segments segments = frame_of(model.chat, options.system, kFixedDate).first;
  for (const Segment& segment : segments) text += segment.text;
  const std::size_t body = text.size();
  for (const Document& document : documents) {
    names.push_back(document.name);
    paths.push_back(document.path.empty() ? document.name : document.path);
  }
  shared_folder = shared_folder_of(paths);
  for (Document& document : documents) {
    const std::string whole = std::move(document.text);
    const Extent kept = trim(whole, {0, std::ssize(whole)});
    if (kept.begin == kept.end) throw std::invalid_argument(fmt::format("{} holds no text.", document.name));
    if (!extents.empty()) text += kBreak;
    text += heading(extents.size());
    extents.push_back({std::ssize(text), std::ssize(text) + kept.end - kept.begin});
    first_lines.push_back(1 + count_lines(Extent{0, kept.begin}.of(whole)));
    text += kept.of(whole);
  }
  segments.push_back({text.substr(body)});
  encoding = model.tokenizer.encode(segments);
}

std::int64_t reread_budget(const models::DecoderConfig& config, const ReaderOptions& options,
                           std::int64_t trained_length) {
  // A larger model can tell more passages apart.
  const std::int64_t usual = config.width < 2048 ? 1280 : kLargestDefaultReread;
  return options.reread.value_or(std::clamp(trained_length / 2, kLeastReread, usual));
}

std::string mark_question(std::string_view question) {
  return fmt::format("Question: {}\nAnswer:", question);
}

Question Corpus::Parts::encode_question(std::string_view question) const {
  const Segments lead = extents.empty() ? opening : Segments{{std::string(kBreak)}};
  std::int64_t begin = 0;
  for (const Segment& segment : lead) begin += std::ssize(segment.text);
  auto [tokens, offsets] = encode_to_end(lead, std::string(question));
  const std::int64_t first = std::ranges::lower_bound(offsets, begin) - offsets.begin();
  const std::int64_t end = std::ranges::lower_bound(offsets, begin + std::ssize(question)) - offsets.begin();
  return {std::move(tokens), first, end};
}

std::int64_t Corpus::Parts::answer_limit(const Question& question) const {
  if (!options.context_limit) return options.sampling.max_tokens;
  const std::int64_t prompt = std::ssize(encoding.tokens) + std::ssize(question.tokens);
  if (prompt < *options.context_limit)
    return std::min(options.sampling.max_tokens, *options.context_limit - prompt);
  throw std::runtime_error(fmt::format(
      "The prompt has {} tokens, and the maximum context length of {} leaves no room for an answer.\n"
      "Raise --max-model-len or --session-len, or leave it out: a longer context costs only disk.",
      prompt, *options.context_limit));
}

std::vector<Token> Corpus::Parts::reread_tokens(std::span<const Extent> passages,
                                                std::string_view question) const {
  std::string body;
  std::optional<std::size_t> current;
  for (const Extent& passage : passages) {
    const std::size_t document = document_of(passage);
    if (current != document) body += heading(document);
    current = document;
    body += unwrap(text, passage);
    body += kBreak;
  }
  return encode_to_end(opening, body + mark_question(question)).tokens;
}

Input Corpus::Parts::input() const {
  Input input{.model = model.files.name()};
  if (options.system) input.parts.push_back({.role = "system", .text = *options.system});
  for (std::size_t i = 0; i < extents.size(); ++i) {
    input.parts.push_back({kDocumentRole, paths[i], first_lines[i], std::string(extents[i].of(text))});
  }
  return input;
}

Source Corpus::Parts::source_of(const Extent& passage) const {
  const std::size_t document = document_of(passage);
  const std::int64_t line =
      first_lines[document] + count_lines(Extent{extents[document].begin, passage.begin}.of(text));
  return {names[document], line, line + count_lines(passage.of(text)), std::string(passage.of(text))};
}

std::size_t Corpus::Parts::document_of(const Extent& passage) const {
  return std::ranges::upper_bound(extents, passage.begin, {}, &Extent::end) - extents.begin();
}

// A single document needs no name, and so gives the same answer from a file as from a pipe. Others are named
// below the folder that they share, so that their pages are found however the paths were typed.
std::string Corpus::Parts::heading(std::size_t document) const {
  return names.size() > 1 ? fmt::format("Document: {}{}", paths[document].substr(shared_folder), kBreak) : "";
}

models::Encoding Corpus::Parts::encode_to_end(Segments start, std::string user_text) const {
  start.push_back({std::move(user_text)});
  start.insert(start.end(), closing.begin(), closing.end());
  return model.tokenizer.encode(start);
}

Corpus::Corpus(const Model& model, std::vector<Document> documents, ReaderOptions options)
    : parts_(std::make_unique<Parts>(model.parts(), std::move(documents), std::move(options))) {}

Corpus::~Corpus() = default;

std::int64_t Corpus::tokens() const { return std::ssize(parts_->encoding.tokens); }

std::int64_t Corpus::tokens_needed(std::string_view question) const {
  // Breaks and words cut anew add to the passages, but not as much again. The budget leaves out the first
  // document's heading, so an empty passage brings that in.
  const std::int64_t reread = 2 * std::min(reread_budget(parts_->model.config, parts_->options,
                                                         std::numeric_limits<std::int64_t>::max()),
                                           tokens());
  const std::vector<Extent> empty_passage(parts_->extents.empty() ? 0 : 1);
  return tokens() + reread + std::ssize(parts_->reread_tokens(empty_passage, question)) +
         parts_->answer_limit(parts_->encode_question(question));
}

}  // namespace longreach
