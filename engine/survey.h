#pragma once

#include <cstdint>
#include <string_view>

#include "engine/reader.h"

// Questions on the whole of a text, such as a summary or "list every ...". They need no long context, and
// leave nothing in the store.
namespace longreach {

// Of an answer that is no list, unless the model reasons first.
inline constexpr std::int64_t kLongestSummary = 2048;

// Returns the tokens that an Engine must be planned for, to survey the corpus for this question, and raises
// the batch and the `later_ram_bytes` of `options` to what would serve it. It calls load_encoders().
std::int64_t plan_survey(const Corpus& corpus, std::string_view question, EngineOptions& options);

// As Reader::ask() with ReaderOptions::whole. A list is every distinct item that the text bears out, each
// with its source. A count is made in code, a translation is that of each section in turn, and for anything
// else the model combines its notes on the sections. Throws std::invalid_argument without documents, or if
// nothing may be reread.
Answer survey(Engine& engine, const Corpus& corpus, std::string_view question, const OnText& on_text,
              const Observer& observer = {});

}  // namespace longreach
