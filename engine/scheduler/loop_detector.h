#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace longreach {

// Tells from its text alone, in any language, whether an answer has fallen into a loop. There are two kinds:
//
// - It goes on saying sentences that it has said twice since it last said a new one, in any order. The number
//   of a list's item does not make a sentence new, and any other difference does.
// - It repeats one stretch exactly, and ends no sentence meanwhile.
//
// Neither counts while a text that the answer may quote has as much repetition.
class LoopDetector {
 public:
  // The texts must outlive it.
  explicit LoopDetector(std::vector<std::string_view> quotable = {}) : quotable_(std::move(quotable)) {}

  // Takes the next piece of the answer, which is valid UTF-8.
  void push(std::string_view piece);

  // Whether it is sure enough to end the answer.
  bool looping() const;
  // The same on less evidence, for an answer that has ended anyway.
  bool suspicious() const;

 private:
  struct Sentence {
    std::int64_t uses = 0;
    std::int64_t last_use = -1;  // As an index among all of the answer's sentences.
    std::int64_t quotable_uses = 0;
  };

  void extend_stretch(std::string_view bytes);
  void end_sentence();
  bool repeats_stretch(std::int64_t bytes, std::int64_t bytes_without_letters) const;

  std::vector<std::string_view> quotable_;

  std::string sentence_;      // The one in progress.
  std::int64_t letters_ = 0;  // In it.
  bool in_code_ = false;
  std::unordered_map<std::string, Sentence> said_;
  std::int64_t sentences_ = 0;
  std::int64_t last_new_ = -1;
  std::int64_t old_letters_ = 0;     // Of the sentences since the last new one.
  std::int64_t looped_letters_ = 0;  // Of the latest of those, which were each among them already.

  std::string stretch_;  // All since the last sentence with letters.
  // By period, how many of its last bytes equal the byte one period before.
  std::vector<std::int32_t> matched_;
};

}  // namespace longreach
