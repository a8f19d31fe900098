#include "tools/eval/tasks.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <set>
#include <stdexcept>

#include "engine/benchmark.h"
#include "tools/eval/dice.h"
#include "tools/eval/phrases.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// Makes a puzzle's parts, none of them twice.
class Maker {
 public:
  Maker(std::uint64_t stream, std::uint64_t user_seed, std::int64_t probes)
      : dice(stream), seed(user_seed), count(probes) {}

  std::string number() {
    return fresh([&] { return std::to_string(1'000'000 + dice.below(9'000'000)); });
  }

  std::string key() {
    return fresh([&] { return fmt::format("{} {}", pick(kAdjectives), pick(kNouns)); });
  }

  // A key with one of the two words of `other`.
  std::string key_like(const std::string& other) {
    const std::size_t space = other.find(' ');
    return fresh([&] {
      return dice.below(2) == 0 ? fmt::format("{} {}", other.substr(0, space), pick(kNouns))
                                : fmt::format("{} {}", pick(kAdjectives), other.substr(space + 1));
    });
  }

  std::string variable() {
    return fresh([&] { return spell(5, "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"); });
  }

  std::string word() {
    return fresh([&] { return spell(8, "bdfgklmnprstvz", "aeiou"); });
  }

  // The first sentence of the n-th question lies in the n-th stretch of the text, so that all depths are
  // tried.
  void plant(const std::vector<std::string>& sentences, std::string question,
             std::vector<std::string> answers) {
    const double first =
        (static_cast<double>(puzzle.probes.size()) + dice.share()) / static_cast<double>(count);
    for (const std::string& sentence : sentences)
      puzzle.needles.push_back({sentence, &sentence == &sentences.front() ? first : dice.share()});
    puzzle.probes.push_back({std::move(question), std::move(answers), first});
  }

  Dice dice;
  std::uint64_t seed;
  std::int64_t count;
  Puzzle puzzle;

 private:
  std::string_view pick(std::span<const std::string_view> words) {
    return words[dice.below(std::ssize(words))];
  }

  std::string spell(int length, std::string_view even, std::string_view odd) {
    std::string letters;
    for (int i = 0; i < length; ++i) {
      const std::string_view from = i % 2 == 0 ? even : odd;
      letters += from[dice.below(std::ssize(from))];
    }
    return letters;
  }

  template <class Make>
  std::string fresh(const Make& make) {
    for (;;) {
      if (const auto [made, is_new] = used_.insert(make()); is_new) return *made;
    }
  }

  std::set<std::string> used_;
};

std::string fact(std::string_view attribute, const std::string& key, const std::string& value) {
  return fmt::format("The {} of the {} is {}.", attribute, key, value);
}

constexpr std::string_view kShared = "secret number";
constexpr int kSeveral = 4;

std::string question_on(std::string_view attribute, const std::string& key) {
  return fmt::format("What is the {} of the {}?", attribute, key);
}

struct Subject {
  std::string_view attribute;
  std::string key;
};

// No two needles have the same attribute.
std::vector<Subject> plant_unlike_facts(Maker& make) {
  std::vector<std::string_view> attributes(std::begin(kAttributes), std::end(kAttributes));
  make.dice.shuffle(attributes);
  std::vector<Subject> subjects;
  for (const std::string_view attribute : std::span(attributes).first(make.count)) {
    const std::string& key = subjects.emplace_back(Subject{attribute, make.key()}).key;
    const std::string value = make.number();
    make.plant({fact(attribute, key, value)}, question_on(attribute, key), {value});
  }
  return subjects;
}

void single(Maker& make) { plant_unlike_facts(make); }

void multi_key(Maker& make) {
  for (std::int64_t i = 0; i < make.count; ++i) {
    const std::string key = make.key();
    const std::string value = make.number();
    std::vector<std::string> sentences{fact(kShared, key, value)};
    while (sentences.size() < kSeveral) {
      const std::string decoy = make.key_like(key);
      sentences.push_back(fact(kShared, decoy, make.number()));
    }
    make.plant(sentences, question_on(kShared, key), {value});
  }
}

void multi_value(Maker& make) {
  for (std::int64_t i = 0; i < make.count; ++i) {
    const std::string key = make.key();
    std::vector<std::string> sentences;
    std::vector<std::string> values;
    while (values.size() < kSeveral)
      sentences.push_back(
          fmt::format("One {} of the {} is {}.", kShared, key, values.emplace_back(make.number())));
    make.plant(sentences, fmt::format("What are all the {}s of the {}?", kShared, key), values);
  }
}

void multi_query(Maker& make) {
  for (std::int64_t i = 0; i < make.count; ++i) {
    std::vector<std::string> keys;
    std::vector<std::string> sentences;
    std::vector<std::string> values;
    while (values.size() < kSeveral) {
      keys.push_back(make.key());
      sentences.push_back(fact(kShared, keys.back(), values.emplace_back(make.number())));
    }
    make.plant(sentences, fmt::format("What are the {}s of the {}?", kShared, fmt::join(keys, ", the ")),
               values);
  }
}

// A value passes through five variables, in the order of the text.
void tracking(Maker& make) {
  for (std::int64_t i = 0; i < make.count; ++i) {
    const std::string value = make.number();
    std::vector<std::string> names;
    std::vector<double> depths;
    for (int hop = 0; hop <= kSeveral; ++hop) depths.push_back(make.dice.share());
    std::ranges::sort(depths);
    for (const double depth : depths) {
      const std::string from = names.empty() ? value : "variable " + names.back();
      make.puzzle.needles.push_back(
          {fmt::format("Variable {} is set to {}.", names.emplace_back(make.variable()), from), depth});
    }
    make.puzzle.probes.push_back(
        {fmt::format("Which five variables end up with the value {}?", value), names, depths.front()});
  }
}

std::vector<Rewording> draw_rewordings(Maker& make) {
  const std::span<const Rewording> half =
      std::span(kRewordings).subspan(make.seed % 2 * kMostProbes, kMostProbes);
  std::vector<Rewording> pairs(half.begin(), half.end());
  make.dice.shuffle(pairs);
  pairs.resize(make.count);
  return pairs;
}

void reworded(Maker& make) {
  for (const auto& [statement, question] : draw_rewordings(make)) {
    const std::string value = make.number();
    make.plant({fmt::format(fmt::runtime(statement), value)}, std::string(question), {value});
  }
}

// In turn: a planted attribute of a key that is not planted, a question on another subject, and a planted
// attribute of another needle's key.
void unanswerable(Maker& make) {
  const std::vector<Subject> subjects = plant_unlike_facts(make);
  const std::vector<Rewording> others = draw_rewordings(make);
  for (std::int64_t i = 0; i < make.count; ++i) {
    const std::string key = i % 3 == 2 ? subjects[make.dice.below(i)].key : make.key();
    make.puzzle.probes[i] = {
        .question = i % 3 == 1 ? std::string(others[i].question) : question_on(subjects[i].attribute, key),
        .answerable = false};
  }
}

// A shuffled list, in which the word of each rank comes times(rank, entries) times. The first `asked` are
// sought.
void aggregate(Maker& make, int asked, std::string question,
               std::int64_t (*times)(std::int64_t rank, std::int64_t entries)) {
  std::vector<std::string> sought(asked);
  for (std::string& word : sought) word = make.word();
  make.puzzle.probes.push_back({std::move(question), sought});
  make.puzzle.filler = [sought, times, state = std::make_shared<const Maker>(make)](std::int64_t bytes) {
    Maker maker = *state;
    const std::int64_t entries = bytes / std::ssize(sought.front() + ", ");
    std::vector<std::string> list;
    for (std::int64_t rank = 0; rank < std::ssize(sought) || std::ssize(list) < entries; ++rank)
      list.insert(list.end(), times(rank, entries), rank < std::ssize(sought) ? sought[rank] : maker.word());
    maker.dice.shuffle(list);
    return fmt::format("{}.", fmt::join(list, ", "));
  };
}

void common_words(Maker& make) {
  aggregate(make, 10, "Which ten words come most often in this list?",
            [](std::int64_t rank, std::int64_t /*entries*/) -> std::int64_t { return rank < 10 ? 30 : 3; });
}

// Counts fall with the square of the rank. They are those of ranks from 2 on, which sum to 0.645.
void frequent_words(Maker& make) {
  aggregate(make, 3, "Which three words come most often in this list?",
            [](std::int64_t rank, std::int64_t entries) {
              return std::max<std::int64_t>(1, entries * 1000 / (645 * (rank + 2) * (rank + 2)));
            });
}

struct Task {
  std::string_view name;
  void (*make)(Maker&);
  std::string_view text_of = name;  // The task whose text it has, so that --keep reads that once.
};

constexpr Task kTasks[] = {
    {"single", single},           {"multi-key", multi_key},       {"multi-value", multi_value},
    {"multi-query", multi_query}, {"reworded", reworded},         {"unanswerable", unanswerable, "single"},
    {"tracking", tracking},       {"common-words", common_words}, {"frequent-words", frequent_words}};

}  // namespace

std::vector<std::string> task_names() {
  std::vector<std::string> names;
  for (const Task& task : kTasks) names.emplace_back(task.name);
  return names;
}

Puzzle make_puzzle(std::string_view task, std::uint64_t seed, std::int64_t index, std::int64_t probes) {
  const Task* found = std::ranges::find(kTasks, task, &Task::name);
  if (found == std::end(kTasks))
    throw std::invalid_argument(fmt::format("expected one of {}, or a benchmark's task, found '{}'",
                                            fmt::join(task_names(), ", "), task));
  Maker maker(stable_hash(std::vector{std::string(found->text_of)}, seed, index), seed,
              std::clamp<std::int64_t>(probes, 1, kMostProbes));
  maker.puzzle.prose_seed = maker.dice.bits();
  found->make(maker);
  // So that the first few questions of a puzzle are at any depth.
  maker.dice.shuffle(maker.puzzle.probes);
  return std::move(maker.puzzle);
}

double score(std::string_view prediction, std::span<const std::string> answers) {
  const std::string text = lower_ascii(prediction);
  const auto found = std::ranges::count_if(answers, [&](const std::string& answer) {
    return text.find(lower_ascii(answer)) != std::string::npos;
  });
  return static_cast<double>(found) / static_cast<double>(answers.size());
}

}  // namespace longreach::tools
