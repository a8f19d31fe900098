#include "engine/prompt/transcript.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <set>
#include <stdexcept>
#include <utility>

#include "engine/prompt/encoders.h"
#include "engine/prompt/message.h"
#include "engine/prompt/prompt.h"
#include "engine/prompt/query.h"
#include "engine/prompt/sentences.h"
#include "engine/prompt/words.h"

namespace longreach {
namespace {

using enum Span::Kind;

// The length of the start, up to a slash, that all the paths have.
std::size_t shared_folder_of(const std::vector<Document>& documents) {
  const auto [least, most] = std::ranges::minmax_element(documents, {}, &Document::path);
  const std::string_view shared(least->path.begin(), std::ranges::mismatch(least->path, most->path).in1);
  return shared.rfind('/') + 1;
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

// What is left goes on from an earlier text.
Segments without_start(const Segments& segments, std::size_t bytes) {
  Segments rest{{}};
  for (const auto& [text, markup] : segments) {
    if (bytes < text.size()) rest.push_back({text.substr(bytes), markup});
    bytes -= std::min(bytes, text.size());
  }
  return rest;
}

// Those that end the transcript. A follow-up is on those that its last few turns were on.
std::vector<Extent> latest_pictures(const Transcript& transcript, bool follows_up) {
  const std::vector<Span>& spans = transcript.spans;
  std::size_t end = spans.size();
  while (follows_up && end > 0 && spans[end - 1].kind == kTurn && spans.size() - end < 2 * kMostRecentTurns)
    --end;
  std::size_t first = end;
  while (first > 0 && spans[first - 1].picture) --first;
  // The pages of a PDF that are pictures follow its text, and are not what was shown.
  while (first < end && !spans[first].starts_step) ++first;
  const auto extents = std::span(transcript.extents).subspan(first, end - first);
  return {extents.begin(), extents.end()};
}

}  // namespace

Transcript::Transcript(const Model::Impl& source, ReaderOptions reader_options)
    : model(source),
      options(std::move(reader_options)),
      frame_(frame_of(model.chat, options.system, std::time(nullptr), options.think)) {
  if (options.think) require_reasoning(model.chat);
  options.sampling.max_tokens = std::min(options.sampling.max_tokens, kLongestAnswer);
}

void Transcript::add(Step step) {
  auto& [kind, texts] = step;
  if (texts.empty()) return;
  const Segments opening =
      spans.empty() ? frame_of(model.chat, options.system, kFixedDate, options.think).opening : Segments();
  if (kind == kTurn) {
    if (!joints_) joints_ = joints_of(model.chat, options.think);
    texts.resize(2);
    ++state_.turns;
    write(lead(opening));
    add_span({kind, true, fmt::format("message {}", state_.turns), "", kOldQuestionHeading},
             std::move(texts[0]));
    write(joints_->to_answer);
    add_span({kind, false, fmt::format("answer {}", state_.turns), "", kOldAnswerHeading},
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
  const bool named = kind != kPaste && (!spans.empty() || texts.size() > 1);
  const std::size_t shared = shared_folder_of(texts);
  state_.several_files |= texts.size() > 1 || std::ranges::any_of(spans, [&](const Span& span) {
                            return span.kind != kTurn && span.path != step.texts.front().path;
                          });
  for (Document& document : texts) {
    const std::string title = kind == kPaste ? document.name : document.path.substr(shared);
    Span span{kind, &document == &texts.front(), document.name, document.path,
              document.image ? picture_heading(title, document.landmarks) : document_heading(title)};
    if (document.image) span.picture = take_picture(document);
    // An image that comes by itself is shown as the model's authors show one.
    const bool headed = span.picture ? texts.size() > 1 : named;
    write(headed && !spans.empty() && spans.back().picture ? Segments{{kBreak}} : lead(opening));
    if (headed) write({{span.heading}});
    add_span(std::move(span), std::move(document));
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
  mark.spans = spans.size();
  mark.bytes = std::ssize(text);
  mark.image_load = image_load;
  return mark;
}

void Transcript::rewind(Mark mark) {
  state_ = std::move(mark);
  image_load = state_.image_load;
  text.resize(state_.bytes);
  spans.resize(state_.spans);
  extents.resize(state_.spans);
  if (!spans.empty()) {
    extents.back().end = state_.bytes;
    return encode();
  }
  encoding = {};
  unchanged = 0;
}

Segments Transcript::lead(const Segments& opening) const {
  if (spans.empty()) return opening;
  if (spans.back().picture) return {{model.config.vision->markup.after}};
  return spans.back().kind == kTurn ? joints_->to_user : Segments{{kBreak}};
}

void Transcript::write(Segments segments) {
  for (models::Segment& segment : segments) {
    text += segment.text;
    state_.unsettled.push_back(std::move(segment));
  }
}

SharedPicture Transcript::take_picture(Document& document) try {
  SharedPicture picture = model.images.add(document.image, options.max_tiles);
  document.text = placeholder_of(*picture);
  image_load.add(model, *picture);
  return picture;
} catch (const ImageError& error) {
  throw std::runtime_error(fmt::format("{} {}", document.name, error.what()));
}

void Transcript::add_span(Span span, Document document) {
  const Extent kept = trim(document.text, {0, std::ssize(document.text)});
  span.landmarks = landmarks_within(document, kept);
  spans.push_back(std::move(span));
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
    state_.settled_pictures += std::ssize(find_placeholders(Extent{state_.settled_bytes, *start}.of(text)));
    state_.settled_bytes = *start;
    break;
  }
}

std::vector<Step> Transcript::steps(std::size_t first_span) const {
  std::vector<Step> steps;
  for (std::size_t i = first_span; i < spans.size(); ++i) {
    const Span& span = spans[i];
    if (span.starts_step) steps.push_back({span.kind});
    steps.back().texts.push_back({span.name, std::string(span.picture ? "" : extents[i].of(text)), span.path,
                                  span.landmarks, span.picture ? span.picture->file : nullptr});
  }
  return steps;
}

Input Transcript::input() const {
  Input input{.model = model.files.name(), .parts = to_parts(steps())};
  if (options.system) input.parts.insert(input.parts.begin(), {.role = kSystemRole, .text = *options.system});
  return input;
}

std::vector<Extent> Transcript::pictures_named_in(std::string_view question) const {
  const std::string lower = lower_case(question);
  std::set<std::string_view> texts;
  for (const Span& span : spans) {
    if (!span.picture && image_load.bytes > 0) texts.insert(span.path);
  }
  std::vector<Extent> named;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const std::string& path = spans[i].path;
    if (spans[i].picture && !texts.contains(path) &&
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

std::vector<Turn> Transcript::turns() const {
  std::vector<Turn> turns;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    if (spans[i].kind == kTurn && spans[i].starts_step) turns.push_back({extents[i], extents[i + 1]});
  }
  return turns;
}

Layout Transcript::layout(std::string_view question, std::span<const Turn> recent) const {
  Chat chat{.think = options.think};
  if (options.system) chat.messages.push_back({"system", *options.system});
  for (const Turn& turn : recent) {
    chat.messages.push_back({"user", std::string(turn.question.of(text))});
    // Reasoning that was cut off leaves no answer, and Mistral's templates refuse an empty one.
    const std::string_view answer = turn.answer.of(text);
    chat.messages.push_back({"assistant", std::string(answer.empty() ? " " : answer)});
  }
  const std::size_t asking = chat.messages.size();
  chat.messages.push_back({"user", std::string(question)});
  return chat_layout(model, std::move(chat), asking, options.system.value_or(""), false);
}

Query Transcript::query(std::string_view question, std::int64_t trained_length) const {
  const std::vector<Turn> all = turns();
  std::vector<Exchange> earlier;
  earlier.reserve(all.size());
  for (const Turn& turn : all) earlier.push_back({turn.question.of(text), turn.answer.of(text)});
  const bool pasted = !spans.empty() && spans.back().kind == kPaste;
  if (pasted) earlier.clear();
  Topic topic = topic_of(earlier, question, classifier_of(encoders));
  std::int64_t recent_tokens = recent_tokens_for(topic.intent, trained_length);
  std::size_t old = all.size();  // The turns before the recent ones.
  for (; old > 0 && all.size() - old < kMostRecentTurns; --old) {
    recent_tokens -= map().token_at(all[old - 1].answer.end) - map().token_at(all[old - 1].question.begin);
    if (recent_tokens < 0) break;
  }
  Query query{.question = std::string(question),
              .topic = std::move(topic),
              .end = std::ssize(text),
              .attached = pictures_named_in(question),
              .several_documents = state_.several_files,
              .system = options.system.value_or(""),
              .frame = {lead(frame_.opening), frame_.closing},
              .probe = encode_question(question),
              .layout = layout(question, std::span(all).subspan(old))};
  if (query.attached.empty()) query.attached = latest_pictures(*this, query.follows_up());

  // Old questions on a text would be the best matches for new ones, and their answers may be out of date.
  const bool has_texts = spans.size() > 2 * all.size();
  for (std::size_t i = 0, turn = 0; i < spans.size(); ++i) {
    bool hidden = false;
    if (spans[i].kind == kTurn) {
      const std::size_t index = spans[i].starts_step ? turn : turn++;
      hidden = index >= old || (has_texts && asks(all[index].question.of(text)));
    }
    if (!hidden && extents[i].begin < extents[i].end) query.searched.push_back(extents[i]);
  }
  query.surveyable = has_texts || query.topic.intent == Intent::kSummary;
  if (pasted) query.own_text = extents.back().begin;
  return query;
}

}  // namespace longreach
