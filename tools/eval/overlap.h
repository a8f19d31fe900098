#pragma once

#include <string>
#include <string_view>
#include <vector>

// How much a prediction has in common with a reference, from 0 to 1. Both are UTF-8.
namespace longreach::tools {

// The words between white space, and any of the ASCII characters `also`.
std::vector<std::string> words_of(std::string_view text, std::string_view also = {});

// SQuAD's F1 over words, without case, ASCII punctuation or articles.
double word_f1(std::string_view prediction, std::string_view reference);
// F1 over characters, without case, white space or punctuation.
double character_f1(std::string_view prediction, std::string_view reference);

// The share of the reference's distinct words that the prediction has, by their first five characters and
// without the commonest English ones. Each Han character is a word.
double word_recall(std::string_view prediction, std::string_view reference);

// ROUGE-L as the package `rouge` has it: sentences end at full stops, and a word counts once.
double rouge_l(std::string_view prediction, std::string_view reference);
// ROUGE-Lsum as the package `rouge-score` has it: sentences are lines, and words are runs of a-z and 0-9.
double rouge_l_sum(std::string_view prediction, std::string_view reference);

// Ratcliff and Obershelp's similarity of characters, to the nearest hundredth.
double similarity(std::string_view prediction, std::string_view reference);

}  // namespace longreach::tools
