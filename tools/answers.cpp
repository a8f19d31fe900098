#include "tools/answers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "tools/process.h"
#include "tools/stopwatch.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// In the words of OpenAI's API and vLLM.
std::string finish_reason(const Answer& answer) {
  if (answer.complete) return "stop";
  return answer.limit == AnswerLimit::kLoop ? "repetition" : "length";
}

std::string_view remedy(AnswerLimit limit) {
  if (limit == AnswerLimit::kLoop)
    return "It was repeating itself: ask in other words, or try --repetition-penalty 1.1. If that was "
           "wanted, add --allow-loops.";
  if (limit == AnswerLimit::kMaxTokens) return "Raise --max-tokens for more.";
  return limit == AnswerLimit::kContext ? "The context is at its limit." : "None can be longer.";
}

}  // namespace

Json heat_as_json(std::span<const float> heat) {
  std::vector<Json> cells;
  cells.reserve(heat.size());
  for (const float cell : heat) cells.emplace_back(std::round(cell * 100.0) / 100);
  return Json::array(cells);
}

Json coverage_as_json(const std::optional<Coverage>& coverage) {
  if (!coverage) return nullptr;
  const auto& [tokens, sections, contributing, cut, section_limit] = *coverage;
  return Json::object(
      {{"tokens", tokens}, {"sections", sections}, {"contributing", contributing}, {"cut", cut}});
}

Json sources_as_json(const Answer& answer) {
  std::vector<Json> items;
  items.reserve(answer.sources.size());
  for (const Source& source : answer.sources) {
    items.push_back(Json::object({{"file", source.file},
                                  {"line", source.line},
                                  {"last_line", source.last_line},
                                  {"page", source.page},
                                  {"last_page", source.last_page},
                                  {"text", source.text},
                                  {"image", source.image},
                                  {"score", source.score},
                                  {"used", source.used}}));
  }
  return Json::array(items);
}

Json::Members answer_as_members(const std::string& question, const Answer& answer) {
  return {{"question", question},
          {"answer", answer.text},
          {"reasoning", answer.reasoning.empty() ? Json(nullptr) : Json(answer.reasoning)},
          {"mode", std::string(answer.mode == Mode::kFull ? "full" : "retrieve")},
          {"complete", answer.complete},
          {"finish_reason", finish_reason(answer)},
          {"sources", sources_as_json(answer)},
          {"support", answer.support},
          {"doubtful", answer.doubtful},
          {"heat", heat_as_json(answer.heat)},
          {"spread_thin", answer.spread_thin},
          {"coverage", coverage_as_json(answer.coverage)},
          {"context_tokens", answer.context_tokens},
          {"cached_tokens", answer.cached_tokens},
          {"generated_tokens", answer.generated_tokens}};
}

Answer AnswerPrinter::print(const std::string& question, const Observer& observer, const Ask& ask) const {
  const TierUse before = engine() != nullptr ? engine()->tier_use() : TierUse();
  const Stopwatch answering;
  double reading_seconds = 0;
  bool begun = false;
  bool reasoned = false;
  bool line_open = true;
  // Once the answer has begun, a status line would overwrite it.
  Observer discreet = observer;
  discreet.progress = [&](Progress progress) {
    if (begun || reasoned) progress.stage = Stage::kAnswer;
    observer.progress(progress);
    if (progress.stage != Stage::kIngest || progress.done < progress.total) return;
    reading_seconds = answering.seconds();
    console.set_status("Answering...");
  };
  discreet.reasoning = [&](std::string_view piece) {
    if (json) return;
    reasoned = true;
    console.stream(piece);
  };
  const auto on_text = [&](std::string_view piece) {
    if (json) return;
    if (!std::exchange(begun, true) && reasoned) console.stream("\n\n");
    console.clear_status();
    tools::print(printable(piece));
    line_open = !piece.ends_with('\n');
  };

  console.set_status("Answering...");
  Answer answer;
  try {
    answer = ask(on_text, discreet);
  } catch (const Interrupted&) {
    if (reasoned && !begun) console.stream("\n");
    // print() would throw again.
    if (begun && line_open) std::fputs("\n", stdout), std::fflush(stdout);
    throw;
  }
  console.clear_status();
  if (!json) {
    if (reasoned && !begun) console.stream("\n");
    if (line_open) tools::print("\n");
    return answer;
  }

  // The counts start again with a new engine.
  const TierUse tiers = engine() != nullptr ? engine()->tier_use() : before;
  const auto since = [](std::int64_t then, std::int64_t now) { return now >= then ? now - then : now; };
  Json::Members members = answer_as_members(question, answer);
  members.insert(members.end(), {{"ingest_seconds", ingest_seconds + reading_seconds},
                                 {"answer_seconds", answering.seconds() - reading_seconds},
                                 {"disk_bytes", tiers.disk_bytes},
                                 {"disk_read_bytes", since(before.disk_read_bytes, tiers.disk_read_bytes)},
                                 {"uploaded_bytes", since(before.uploaded_bytes, tiers.uploaded_bytes)},
                                 {"encoded_tiles", engine() != nullptr ? engine()->encoded_tiles() : 0},
                                 {"backend", engine() != nullptr ? engine()->describe() : ""},
                                 {"kv", engine() != nullptr ? engine()->kv_type() : ""},
                                 {"peak_rss_bytes", peak_resident_bytes()}});
  tools::print(Json::object(members).line());
  return answer;
}

void remark_on(const Answer& answer, Console& console) {
  if (answer.doubtful) {
    console.warn("this answer may be wrong, as the passages do not bear it out well. Check the sources.");
  }
  if (answer.spread_thin) {
    console.note(
        "The question seems to be on the whole text, but only a few passages were read. Ask with --whole to "
        "go through all of it.");
  }
  if (answer.complete) return;
  if (answer.text.empty() && !answer.reasoning.empty()) {
    return console.warn(fmt::format("there is no answer, as the reasoning was cut at {} tokens. {}",
                                    answer.generated_tokens, remedy(answer.limit)));
  }
  console.note(
      fmt::format("The answer was cut at {} tokens. {}", answer.generated_tokens, remedy(answer.limit)));
}

}  // namespace longreach::tools
