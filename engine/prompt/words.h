#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/prompt/sentences.h"

struct sb_stemmer;

namespace longreach {

// Visits each run of letters and digits, and then each part of one in camel case. In scripts that put no
// spaces between words, each character is a word.
void for_each_word(std::string_view text, const std::function<void(Extent)>& visit);

std::string lower_case(std::string_view word);

// Gives the forms of a word one spelling, its term: in lower case, and without an English ending. One thread
// at a time may use it.
class Stemmer {
 public:
  Stemmer();

  std::string term_of(std::string_view word);

 private:
  std::unique_ptr<sb_stemmer, void (*)(sb_stemmer*)> snowball_;
};

struct Word {
  std::string_view text;
  std::string term;
};

// The first word with each term, in order, but for those that only make an English sentence a question.
std::vector<Word> content_words(std::string_view text);

using Terms = std::set<std::string>;

// Those of its content words.
Terms terms_of(std::string_view text);

}  // namespace longreach
