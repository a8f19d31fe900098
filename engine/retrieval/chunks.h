#pragma once

#include <string_view>
#include <vector>

#include "engine/text.h"

// How a document is cut for retrieval.
namespace longreach {

// A few sentences or lines: the unit that is embedded, matched and reranked.
struct Chunk {
  Extent extent;
  Extent heading;  // Of its section, or its table's header, unless it starts with that. It may be empty.
};

// Where the segment ends that starts a document, or what is left of one. A segment's embeddings are stored
// together. Text that is appended moves no end but the last.
std::int64_t end_of_segment(std::string_view text, Extent rest);

// `heading` is that of the section in which the segment starts, and becomes that of the last.
std::vector<Chunk> cut_chunks(std::string_view text, Extent segment, Extent& heading);

// That of its section, or else the one that it starts with. It may be empty.
Extent heading_of(std::string_view text, const Chunk& chunk);

}  // namespace longreach
