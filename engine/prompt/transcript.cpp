#include "engine/prompt/transcript.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <stdexcept>
#include <tuple>

#include "engine/answer/sampler.h"
#include "engine/prompt/encode.h"
#include "engine/prompt/message.h"
#include "engine/prompt/passage_text.h"
#include "engine/search/unwrap.h"
#include "engine/search/words.h"
#include "engine/vision/marks.h"

namespace longreach {
namespace {

using enum Step::Kind;

// The length of the start, up to a slash, that all the paths have.
std::size_t shared_folder_of(const std::vector<Document>& documents) {
  const auto [least, most] = std::ranges::minmax_element(documents, {}, &Document::path);
  const std::string_view shared(least->path.begin(), std::ranges::mismatch(least->path, most->path).in1);
  return shared.rfind('/') + 1;
}

Landmark locate_in(std::string_view text, std::span<const Landmark> landmarks, std::int64_t byte) {
  const auto next = std::ranges::upper_bound(landmarks, byte, {}, &Landmark::byte);
  const Landmark last = next == landmarks.begin() ? Landmark() : *std::prev(next);
  return {byte, last.line + std::ranges::count(Extent{last.byte, byte}.of(text), '\n'), last.page};
}

std::string picture_heading(std::string_view title, std::span<const Landmark> landmarks) {
  const bool paged = !landmarks.empty() && landmarks.front().page;
  return fmt::format("Image: {}{}\n", title, paged ? fmt::format(", page {}", *landmarks.front().page) : "");
}

// As a word of its own, so that neither 11.jpg nor page_1.jpg names 1.jpg.
bool names(std::string_view question, std::string_view name) {
  const auto is_alphanumeric = [&](std::size_t at) {
    return at < question.size() && std::isalnum(static_cast<unsigned char>(question[at])) != 0;
  };
  const auto follows_a_word = [&](std::size_t at) {
    return is_alphanumeric(at - 1) ||
           (is_alphanumeric(at - 2) &&
            std::string_view("-_.").find(question[at - 1]) != std::string_view::npos);
  };
  for (std::size_t at = 0; (at = question.find(name, at)) != std::string_view::npos; ++at) {
    if (!follows_a_word(at) && !is_alphanumeric(at + name.size())) return true;
  }
  return false;
}

void append(Segments& segments, const Segments& more) {
  segments.insert(segments.end(), more.begin(), more.end());
}

// What is left goes on from an earlier text.
Segments without_start(const Segments& segments, std::size_t bytes) {
  Segments rest{{}};
  for (const auto& [text, markup] : segments) {
    if (bytes < text.size()) rest.push_back({text.substr(bytes), markup});
    bytes -= std::min(bytes, text.size());
  }
  return rest;
}

}  // namespace

Transcript::Transcript(const Model::Parts& source, ReaderOptions reader_options)
    : model(source),
      options(std::move(reader_options)),
      frame_(frame_of(model.chat, options.system, std::time(nullptr))) {
  std::ignore = Sampler(options.sampling);  // Its options are refused now, and not after the ingest.
  if (options.sampling.max_tokens < 1) throw std::invalid_argument("--max-tokens must be 1 or more.");
  if (options.reread && *options.reread != 0 && *options.reread < kLeastReread) {
    throw std::invalid_argument(
        fmt::format("--reread must be 0, to turn it off, or at least {} tokens.", kLeastReread));
  }
  options.sampling.max_tokens = std::min(options.sampling.max_tokens, kLongestAnswer);
}

void Transcript::add(Step step) {
  auto& [kind, texts] = step;
  if (texts.empty()) return;
  const Segments opening =
      pieces.empty() ? frame_of(model.chat, options.system, kFixedDate).opening : Segments();
  if (kind == kTurn) {
    if (!joints_) joints_ = joints_of(model.chat);
    texts.resize(2);
    ++state_.turns;
    write(lead(opening));
    add_piece({kind, true, fmt::format("message {}", state_.turns), "", kOldQuestionHeading},
              std::move(texts[0]));
    write(joints_->to_answer);
    add_piece({kind, false, fmt::format("answer {}", state_.turns), "", kOldAnswerHeading},
              std::move(texts[1]));
    return encode();
  }

  for (Document& document : texts) {
    if (kind == kPaste) document.name = fmt::format("pasted text {}", state_.turns + 1);
    if (!document.image && is_blank(document.text))
      throw std::invalid_argument(fmt::format("{} holds no text.", document.name));
    if (kind != kPaste && document.path.empty()) document.path = document.name;
  }
  // A single document needs no name, and so gives the same answer from a file as from a pipe. Others are
  // named below the folder that they share, so that their pages are found however the paths were typed.
  const bool named = kind != kPaste && (!pieces.empty() || texts.size() > 1);
  const std::size_t shared = shared_folder_of(texts);
  state_.several_files |= texts.size() > 1 || std::ranges::any_of(pieces, [&](const Piece& piece) {
                            return piece.kind != kTurn && piece.path != step.texts.front().path;
                          });
  for (Document& document : texts) {
    const std::string title = kind == kPaste ? document.name : document.path.substr(shared);
    Piece piece{kind, &document == &texts.front(), document.name, document.path,
                document.image ? picture_heading(title, document.landmarks) : document_heading(title)};
    if (document.image) piece.picture = take_picture(document);
    // An image that comes by itself is shown as the model's authors show one.
    const bool headed = piece.picture ? texts.size() > 1 : named;
    write(headed && !pieces.empty() && pieces.back().picture ? Segments{{kBreak}} : lead(opening));
    if (headed) write({{piece.heading}});
    add_piece(std::move(piece), std::move(document));
  }
  encode();
}

void Transcript::extend(std::string_view more) {
  write({{std::string(more)}});
  extents.back().end = std::ssize(text);
  encode();
}

Transcript::Mark Transcript::mark() const {
  Mark mark = state_;
  mark.pieces = pieces.size();
  mark.bytes = std::ssize(text);
  return mark;
}

void Transcript::rewind(Mark mark) {
  state_ = std::move(mark);
  text.resize(state_.bytes);
  pieces.resize(state_.pieces);
  extents.resize(state_.pieces);
  if (!pieces.empty()) {
    extents.back().end = state_.bytes;
    return encode();
  }
  encoding = {};
  unchanged = 0;
}

Segments Transcript::lead(const Segments& opening) const {
  if (pieces.empty()) return opening;
  if (pieces.back().picture) return {{model.config.vision->markup.after}};
  return pieces.back().kind == kTurn ? joints_->to_user : Segments{{kBreak}};
}

void Transcript::write(Segments segments) {
  for (models::Segment& segment : segments) {
    text += segment.text;
    state_.unsettled.push_back(std::move(segment));
  }
}

SharedPicture Transcript::take_picture(Document& document) try {
  SharedPicture picture = model.gallery.add(document.image, options.max_tiles);
  document.text = picture->mark();
  const std::int64_t tokens = picture_tokens(model, *picture);
  state_.image_load = {state_.image_load.bytes + std::ssize(*picture->file),
                       state_.image_load.tokens + tokens,
                       std::max(state_.image_load.most_pixels, picture->size.area()),
                       std::max(state_.image_load.most_tokens, tokens)};
  return picture;
} catch (const ImageError& error) {
  throw std::runtime_error(fmt::format("{} {}", document.name, error.what()));
}

void Transcript::add_piece(Piece piece, Document document) {
  const Extent kept = trim(document.text, {0, std::ssize(document.text)});
  piece.landmarks = {locate_in(document.text, document.landmarks, kept.begin)};
  for (const Landmark& landmark : document.landmarks) {
    if (kept.begin < landmark.byte && landmark.byte < kept.end) piece.landmarks.push_back(landmark);
  }
  for (Landmark& landmark : piece.landmarks) landmark.byte -= kept.begin;
  pieces.push_back(std::move(piece));
  extents.push_back({std::ssize(text), std::ssize(text) + kept.end - kept.begin});
  write({{std::move(document.text.erase(kept.end).erase(0, kept.begin))}});
}

void Transcript::encode() {
  models::Encoding fresh = encode_prompt(model, state_.unsettled, state_.settled_pictures);
  auto& [tokens, offsets] = encoding;
  const std::int64_t settled = map().token_at(state_.settled_bytes);
  const auto same_end = std::ranges::mismatch(std::span(tokens).subspan(settled), fresh.tokens).in2;
  unchanged = std::min(unchanged, settled + (same_end - fresh.tokens.begin()));
  if (settled == 0) {
    encoding = std::move(fresh);
  } else {
    tokens.resize(settled);
    offsets.resize(settled);
    tokens.insert(tokens.end(), fresh.tokens.begin(), fresh.tokens.end());
    for (const std::int64_t offset : fresh.offsets) offsets.push_back(state_.settled_bytes + offset);
  }
  // Tokenizers start afresh at a line that has no indent.
  for (auto start = offsets.rbegin(); start != offsets.rend() && *start > state_.settled_bytes; ++start) {
    if (text[*start - 1] != '\n' || is_blank(std::string_view(text).substr(*start, 1))) continue;
    state_.unsettled = without_start(state_.unsettled, *start - state_.settled_bytes);
    state_.settled_pictures += std::ssize(find_marks(Extent{state_.settled_bytes, *start}.of(text)));
    state_.settled_bytes = *start;
    break;
  }
}

std::vector<Step> Transcript::steps(std::size_t first_piece) const {
  std::vector<Step> steps;
  for (std::size_t i = first_piece; i < pieces.size(); ++i) {
    const Piece& piece = pieces[i];
    if (piece.starts_step) steps.push_back({piece.kind});
    steps.back().texts.push_back({piece.name, std::string(piece.picture ? "" : extents[i].of(text)),
                                  piece.path, piece.landmarks,
                                  piece.picture ? piece.picture->file : nullptr});
  }
  return steps;
}

Input Transcript::input() const {
  Input input{.model = model.files.name(), .parts = to_parts(steps())};
  if (options.system) input.parts.insert(input.parts.begin(), {.role = kSystemRole, .text = *options.system});
  return input;
}

Landmark Transcript::locate(std::size_t piece, std::int64_t byte) const {
  return locate_in(extents[piece].of(text), pieces[piece].landmarks, byte - extents[piece].begin);
}

Source Transcript::source_of(const Extent& passage) const {
  const std::size_t piece = first_ending_after(extents, passage.begin);
  const Landmark first = locate(piece, passage.begin);
  const Landmark last = locate(piece, passage.end - 1);
  const bool image = pieces[piece].picture != nullptr;
  return {pieces[piece].name, first.line, last.line, std::string(image ? "" : passage.of(text)),
          first.page,         last.page,  image};
}

std::vector<Extent> Transcript::pictures_named_in(std::string_view question) const {
  const std::string lower = lower_case(question);
  std::set<std::string_view> texts;
  for (const Piece& piece : pieces) {
    if (!piece.picture && state_.image_load.bytes > 0) texts.insert(piece.path);
  }
  std::vector<Extent> named;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const std::string& path = pieces[i].path;
    if (pieces[i].picture && !texts.contains(path) &&
        names(lower, lower_case(path.substr(path.rfind('/') + 1))))
      named.push_back(extents[i]);
  }
  return named;
}

Question Transcript::encode_question(std::string_view question) const {
  return frame_question(model, {lead(frame_.opening), frame_.closing}, question);
}

std::int64_t Transcript::answer_limit(const Question& question) const {
  if (!options.context_limit) return options.sampling.max_tokens;
  const std::int64_t prompt = tokens() + std::ssize(question.tokens);
  if (prompt < *options.context_limit)
    return std::min(options.sampling.max_tokens, *options.context_limit - prompt);
  throw std::runtime_error(fmt::format(
      "The prompt has {} tokens, and the maximum context length of {} leaves no room for an answer.\n"
      "Raise --max-model-len or --session-len, or leave it out: a longer context costs only disk.",
      prompt, *options.context_limit));
}

AnswerLimit Transcript::limit_behind(std::int64_t answer_limit) const {
  if (answer_limit < options.sampling.max_tokens) return AnswerLimit::kContext;
  return answer_limit < kLongestAnswer ? AnswerLimit::kMaxTokens : AnswerLimit::kLongest;
}

std::vector<Token> Transcript::reread_prompt(std::span<const Extent> passages, std::string_view question,
                                             std::span<const Turn> recent, Extent subject) const {
  Segments start = frame_.opening;
  for (const Turn& turn : recent) {
    start.push_back({std::string(turn.question.of(text))});
    append(start, joints_->to_answer);
    start.push_back({std::string(turn.answer.of(text))});
    append(start, joints_->to_user);
  }
  const PassageText body =
      join_passages(model, text, passages, state_.several_files, [&](const Extent& passage) {
        const Piece& piece = pieces[first_ending_after(extents, passage.begin)];
        return Heading{piece.heading, piece.kind == kTurn};
      });
  start.push_back({body.text});
  const bool reminds = options.system && is_restated(*options.system);
  if (reminds) append(start, reminder_of(model.chat, *options.system));
  return frame_question(model, {std::move(start), frame_.closing},
                        pose(unwrap(text, subject), question, reminds || body.ends_with_picture))
      .tokens;
}

std::vector<Token> Transcript::message_tokens(std::string_view message) const {
  return frame_question(model, frame_, message).tokens;
}

}  // namespace longreach
