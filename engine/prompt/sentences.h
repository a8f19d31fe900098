#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "engine/text.h"

namespace longreach {

bool is_blank(std::string_view text);

// As Markdown writes one.
bool is_table_row(std::string_view line);

// The length of the longest end of `text` that is a start of `word`.
std::size_t overlap_of(std::string_view text, std::string_view word);

// Those that are not blank, trimmed.
std::vector<Extent> lines_of(std::string_view text, Extent extent);
void for_each_line(std::string_view text, Extent extent, const std::function<void(Extent)>& visit);

// The sentences, paragraphs and table rows of an extent, trimmed. Code or a log may be a single one.
std::vector<Extent> split_sentences(std::string_view text, Extent extent);
void for_each_sentence(std::string_view text, Extent extent, const std::function<void(Extent)>& visit);

// Sentences, or else lines where a sentence would be very long, as in code or a log.
void for_each_statement(std::string_view text, Extent extent, const std::function<void(Extent)>& visit);

}  // namespace longreach
