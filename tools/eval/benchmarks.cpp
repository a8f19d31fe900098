#include "tools/eval/benchmarks.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <span>
#include <stdexcept>

#include "tools/eval/overlap.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using Text = std::string_view;
using Rule = double (*)(Text, const Example&);

constexpr Text kDigits = "0123456789";
constexpr Text kLetters = "ABCD";

bool contains(Text text, Text part) { return text.find(part) != Text::npos; }
double verdict(bool right) { return right ? 1 : 0; }

std::vector<Text> numbers_in(Text text) {
  std::vector<Text> numbers;
  for (std::size_t at = text.find_first_of(kDigits); at != Text::npos;) {
    numbers.push_back(text.substr(at, text.find_first_not_of(kDigits, at) - at));
    at = text.find_first_of(kDigits, at + numbers.back().size());
  }
  return numbers;
}

// A whole number without its plus sign or leading zeros. Other text stays unlike any number.
std::string plain_number(Text text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  while (text.size() > 1 && text.front() == '0') text.remove_prefix(1);
  return fmt::format("{}{}", negative && text != "0" ? "-" : "", text);
}

// Each of `marks` becomes a space, and each run of spaces one.
std::string blanked(Text text, std::initializer_list<Text> marks) {
  std::string plain;
  while (!text.empty()) {
    const auto* mark = std::ranges::find_if(marks, [&](Text one) { return text.starts_with(one); });
    const char next = mark != marks.end() ? ' ' : text.front();
    if (next != ' ' || !plain.ends_with(' ')) plain += next;
    text.remove_prefix(mark != marks.end() ? mark->size() : 1);
  }
  return plain;
}

template <double (*Measure)(Text, Text)>
double best(Text prediction, const Example& example) {
  double most = 0;
  for (const std::string& answer : example.answers) most = std::max(most, Measure(prediction, answer));
  return most;
}

Text without_leading_breaks(Text text) {
  return text.substr(std::min(text.find_first_not_of('\n'), text.size()));
}

template <Rule Score>
double of_first_line(Text prediction, const Example& example) {
  prediction = without_leading_breaks(prediction);
  return Score(prediction.substr(0, prediction.find('\n')), example);
}

// The share of the prediction's numbers that are the reference's first.
double share_of_numbers(Text prediction, Text reference) {
  const std::vector<Text> numbers = numbers_in(prediction);
  const std::vector<Text> wanted = numbers_in(reference);
  if (numbers.empty() || wanted.empty()) return 0;
  return static_cast<double>(std::ranges::count(numbers, wanted.front())) /
         static_cast<double>(numbers.size());
}

// The first line that is neither a comment nor a fence.
double line_of_code(Text prediction, Text reference) {
  for (prediction = without_leading_breaks(prediction);;) {
    const Text line = prediction.substr(0, prediction.find('\n'));
    if (!contains(line, "`") && !contains(line, "#") && !contains(line, "//"))
      return similarity(line, reference);
    prediction.remove_prefix(std::min(line.size() + 1, prediction.size()));
  }
}

// One over the number of classes that are named, if the right one is among them.
double classified(Text prediction, const Example& example) {
  double most = 0;
  for (const std::string& answer : example.answers) {
    int named = 0;
    bool right = false;
    // A part of the right name does not count, unless it comes straight after another: LongBench drops them
    // from a list as it goes through it, and so passes over the next.
    bool dropped = false;
    for (const std::string& name : example.choices) {
      if (!contains(prediction, name)) continue;
      dropped = !dropped && name != answer && contains(answer, name);
      named += dropped ? 0 : 1;
      right |= name == answer;
    }
    if (right) most = std::max(most, 1.0 / named);
  }
  return most;
}

double first_integer(Text prediction, const Example& example) {
  const std::vector<Text> numbers = numbers_in(prediction);
  return verdict(!numbers.empty() && numbers.front() == example.answers.front());
}

double first_number(Text prediction, const Example& example) {
  const std::size_t start = prediction.find_first_of(kDigits);
  if (start == Text::npos) return 0;
  const Text rest = prediction.substr(start);
  const std::string number(rest.substr(0, rest.find_first_not_of("0123456789.")));
  return verdict(std::strtod(number.c_str(), nullptr) ==
                 std::strtod(example.answers.front().c_str(), nullptr));
}

double last_word(Text prediction, const Example& example) {
  const std::vector<std::string> words = words_of(prediction, ".`'\":");
  return verdict(!words.empty() && plain_number(words.back()) == plain_number(example.answers.front()));
}

double among_words(Text prediction, const Example& example) {
  return verdict(std::ranges::count(words_of(prediction, ":\"'.,?!{}"), example.answers.front()) > 0);
}

// The prediction is put in capitals, and the name is taken as it is.
double among_names(Text prediction, const Example& example) {
  std::string capitals(prediction);
  for (char& letter : capitals) letter -= letter >= 'a' && letter <= 'z' ? 'a' - 'A' : 0;
  return among_words(capitals, example);
}

// The share of the answers that the prediction's numbers give, up to the first mistake.
double leading_numbers(Text prediction, const Example& example) {
  const auto same = [](Text a, Text b) { return plain_number(a) == plain_number(b); };
  const std::vector<Text> numbers = numbers_in(prediction);
  const auto wrong = std::ranges::mismatch(example.answers, numbers, same).in1;
  return static_cast<double>(wrong - example.answers.begin()) / static_cast<double>(example.answers.size());
}

// The right one of four choices, by its text or its letter.
struct Choice {
  explicit Choice(const Example& example) : text(example.answers.front()) {
    const auto index =
        static_cast<std::size_t>(std::ranges::find(example.choices, text) - example.choices.begin());
    if (index >= std::min(example.choices.size(), kLetters.size()))
      throw std::invalid_argument("its answer is not among four options");
    letter = kLetters.substr(index, 1);
  }

  // Whether it follows the first of `leads` that the prediction has. Nothing, if it has none.
  std::optional<bool> follows(Text prediction, std::initializer_list<Text> leads) const {
    for (const Text lead : leads) {
      const std::size_t at = prediction.find(lead);
      if (at == Text::npos) continue;
      Text rest = prediction.substr(at + lead.size());
      if (!rest.empty()) take_character(rest);
      return rest.starts_with(text) || rest.starts_with(letter);
    }
    return std::nullopt;
  }

  Text text;
  Text letter;
};

double book_choice(Text prediction, const Example& example) {
  const Choice right(example);
  prediction = trim(prediction);
  if (prediction.empty()) return 0;
  if (contains(kLetters, prediction.substr(0, 1))) return verdict(prediction.starts_with(right.letter));
  if (prediction == right.text) return 1;
  const std::string plain = blanked(prediction, {"\n", "\"", "'", ".", ",", "?", "!", "{", "}"});
  if (const auto found = right.follows(plain, {"answer is:", "answer:", "answer is", "option is"}))
    return verdict(*found);
  for (const std::string& word : words_of(plain)) {
    if (contains(kLetters, word)) return verdict(word == right.letter);
  }
  return 0;
}

double faulty_function(Text prediction, const Example& example) {
  const Choice right(example);
  prediction = trim(prediction);
  if (prediction.starts_with(right.letter) && prediction.find_first_of(".:") == 1) return 1;
  const std::string plain = blanked(prediction, {"\n", "`", "'", "\"", "-", "*", "Option", "option"});
  return verdict(right.follows(plain, {"answer is:", "is:", "answer:"}).value_or(false));
}

constexpr Text kBriefly = "{input}\nAnswer from the text, in as few words as you can.";
constexpr Text kAsGiven = "{input}";
constexpr Text kSummary = "Sum up the text in about a page.";
constexpr Text kNextLine = "{input}\nGive only the line of code that comes next.";
constexpr Text kFourChoices =
    "{input}\nA. {OPTION_A}\nB. {OPTION_B}\nC. {OPTION_C}\nD. {OPTION_D}\nStart with the letter of your "
    "choice and a full stop.";

constexpr Benchmark kBenchmarks[] = {
    // LongBench
    {"narrativeqa", best<word_f1>, 128, kBriefly},
    {"qasper", best<word_f1>, 128,
     "{input}\nAnswer from the paper in a few words, or with yes, no or unanswerable."},
    {"multifieldqa_en", best<word_f1>, 64, kBriefly},
    {"hotpotqa", best<word_f1>, 32, kBriefly},
    {"2wikimqa", best<word_f1>, 32, kBriefly},
    {"musique", best<word_f1>, 32, kBriefly},
    {"gov_report", best<rouge_l>, 512, kSummary},
    {"qmsum", best<rouge_l>, 512, "{input}\nReply in a few sentences, from the meeting."},
    {"multi_news", best<rouge_l>, 512, kSummary},
    {"trec", of_first_line<classified>, 64, kAsGiven},
    {"triviaqa", of_first_line<best<word_f1>>, 32, kAsGiven},
    {"samsum", of_first_line<best<rouge_l>>, 128, kAsGiven},
    {"lsht", of_first_line<classified>, 64, kAsGiven},
    {"passage_count", best<share_of_numbers>, 32,
     "Some paragraphs repeat. How many different ones are there? Give one number."},
    {"passage_retrieval_en", best<share_of_numbers>, 32,
     "{input}\nWhich paragraph does that sum up? Give its number."},
    {"passage_retrieval_zh", best<share_of_numbers>, 32, "{input}\n这段话概括的是哪个段落？只写它的编号。"},
    {"lcc", best<line_of_code>, 64, kNextLine},
    {"repobench-p", best<line_of_code>, 64, kNextLine},
    // InfiniteBench
    {"passkey", first_integer, 6, "{input}\nGive only the digits."},
    {"number_string", first_integer, 12, "{input}\nGive only the digits."},
    {"kv_retrieval", among_words, 50, kAsGiven},
    {"longbook_sum_eng", best<rouge_l_sum>, 1200, kSummary},
    {"longbook_choice_eng", book_choice, 40, kFourChoices},
    {"longbook_qa_eng", best<word_f1>, 40, kBriefly},
    {"longbook_qa_chn", best<character_f1>, 40, "{input}\n用几个字回答。"},
    {"longdialogue_qa_eng", among_names, 40,
     "Whose name does $$MASK$$ stand for in this script? Give only the name."},
    {"math_find", first_number, 3, kAsGiven},
    {"math_calc", leading_numbers, 30000, "List the running total after each term of this sum."},
    {"code_run", last_word, 5, "{input}\nGive only the number."},
    {"code_debug", faulty_function, 5, kFourChoices},
};

}  // namespace

const Benchmark* find_benchmark(std::string_view name) {
  if (name == "multifieldqa_zh" || name == "dureader" || name == "vcsum") {
    throw std::invalid_argument(fmt::format(
        "{} is scored by jieba's Chinese words, which are not implemented. Choose another task", name));
  }
  const Benchmark* found = std::ranges::find(kBenchmarks, name, &Benchmark::name);
  return found != std::end(kBenchmarks) ? found : nullptr;
}

}  // namespace longreach::tools
