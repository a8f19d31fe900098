#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/image.h"

namespace longreach {

// From this byte of a text on, lines count from `line`, on `page`.
struct Landmark {
  std::int64_t byte = 0;
  std::int64_t line = 1;
  std::optional<std::int64_t> page;

  bool operator==(const Landmark&) const = default;
};

// UTF-8 text with "\n" line ends, or an image.
struct Document {
  std::string name;
  std::string text;
  std::string path;  // What the store lists it as. By default, its name.
  // In order. They lead back to the file, where the text's own lines are not the file's.
  std::vector<Landmark> landmarks;
  ImageFile image;  // With one, there is no text. A landmark may give its page.
};

// A passage that was retrieved for an answer.
struct Source {
  std::string file;
  std::int64_t line = 0;  // Of the passage's first character, from 1. Where there are pages, within its page.
  std::int64_t last_line = 0;
  std::string text;
  std::optional<std::int64_t> page;  // From 1.
  std::optional<std::int64_t> last_page;
  bool image = false;           // Then it has no text.
  std::optional<double> score;  // The reranker's, from 0 to 1.
  bool used = false;            // Whether the answer seems to rest on it.
};

// How much of a text an answer went through, section by section.
struct Coverage {
  std::int64_t tokens = 0;
  std::int64_t sections = 0;
  std::int64_t contributing = 0;   // The sections that had something to say.
  std::int64_t cut = 0;            // Those that had more to say than there was room for.
  std::int64_t section_limit = 0;  // The most tokens that a section could say.
};

}  // namespace longreach
