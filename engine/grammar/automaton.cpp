#include "engine/grammar/automaton.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace longreach::grammar {
namespace {

// Each becomes a rule. An email address takes about 300.
constexpr std::size_t kMostStates = 2048;
// A step is a node or a range of characters that is looked at.
constexpr std::int64_t kMostSteps = 1 << 19;
constexpr std::int64_t kStepsPerCost = 16;

// Thompson's construction for each pattern, and the subset construction over all of them. The patterns must
// outlive it.
class Automaton {
 public:
  Automaton(Ebnf& ebnf, const Patterns& patterns) : ebnf_(ebnf), wanted_(std::ssize(patterns.wanted)) {
    Nodes starts;
    for (const std::vector<Pattern>* list : {&patterns.wanted, &patterns.unwanted}) {
      for (const Pattern& pattern : *list) {
        starts.push_back(add(pattern, add_node(nullptr, {})));
        ++patterns_;
      }
    }
    state_of(std::move(starts));
  }

  std::optional<Expression> write(Spelling spelling) && {
    if (states_.empty()) return std::nullopt;
    for (int state = 0; state < std::ssize(states_); ++state) explore(state, spelling);
    // Only those from which a string can end get a rule.
    std::map<int, Expression> names;
    std::vector<int> open;
    for (int state = 0; state < std::ssize(states_); ++state) {
      if (accepts(state)) open.push_back(state);
    }
    while (!open.empty()) {
      const int state = open.back();
      open.pop_back();
      if (names.contains(state)) continue;
      names[state] = ebnf_.declare();
      open.insert(open.end(), states_[state].sources.begin(), states_[state].sources.end());
    }
    if (!names.contains(0)) return std::nullopt;
    for (const auto& [state, name] : names) {
      std::vector<Expression> alternatives(accepts(state) ? 1 : 0, kNothing);
      for (const auto& [target, ways] : states_[state].edges) {
        if (names.contains(target)) alternatives.push_back(one_then(ways, names.at(target)));
      }
      ebnf_.define(name, fmt::to_string(fmt::join(alternatives, " | ")));
    }
    return names.at(0);
  }

 private:
  using Nodes = std::vector<int>;

  // Without characters it leads on at once, or else ends its pattern.
  struct Node {
    const Characters* characters;
    Nodes next;
    int pattern;
  };

  struct State {
    const Nodes* nodes;  // Those that take a character or end a pattern.
    std::map<int, std::vector<Expression>> edges;
    std::vector<int> sources;
  };

  void step(std::int64_t count = 1) {
    ebnf_.spend((steps_ + count) / kStepsPerCost - steps_ / kStepsPerCost);
    if (steps_ += count; steps_ > kMostSteps) throw TooManyStates();
  }

  int add_node(const Characters* characters, Nodes next) {
    nodes_.push_back({characters, std::move(next), patterns_});
    return static_cast<int>(nodes_.size()) - 1;
  }

  // These two give the node from which it leads to `next`.
  int add_once(const Pattern& pattern, int next) {
    step(kStepsPerCost);
    if (pattern.kind == Pattern::Kind::kCharacter) return add_node(&pattern.characters, {next});
    Nodes starts;
    for (auto part = pattern.parts.rbegin(); part != pattern.parts.rend(); ++part) {
      starts.push_back(add(*part, next));
      if (pattern.kind == Pattern::Kind::kSequence) next = starts.back();
    }
    return pattern.kind == Pattern::Kind::kSequence ? next : add_node(nullptr, std::move(starts));
  }

  int add(const Pattern& pattern, int next) {
    step();
    int start = next;
    if (pattern.count.most == kUnbounded) {
      start = add_node(nullptr, {next});
      const int body = add_once(pattern, start);
      nodes_[start].next.push_back(body);
    } else {
      for (std::int64_t i = pattern.count.least; i < pattern.count.most; ++i)
        start = add_node(nullptr, {add_once(pattern, start), next});
    }
    for (std::int64_t i = 0; i < pattern.count.least; ++i) start = add_once(pattern, start);
    return start;
  }

  // Nothing, once a wanted pattern has failed.
  std::optional<int> state_of(Nodes open) {
    std::set<int> seen;
    std::set<int> alive;
    Nodes nodes;
    while (!open.empty()) {
      step();
      const int index = open.back();
      open.pop_back();
      if (!seen.insert(index).second) continue;
      const Node& node = nodes_[index];
      if (node.pattern < wanted_) alive.insert(node.pattern);
      if (node.characters != nullptr || node.next.empty()) {
        nodes.push_back(index);
      } else {
        open.insert(open.end(), node.next.begin(), node.next.end());
      }
    }
    if (std::ssize(alive) < wanted_) return std::nullopt;
    std::ranges::sort(nodes);
    const auto [entry, added] = numbers_.try_emplace(std::move(nodes), static_cast<int>(states_.size()));
    if (added) states_.push_back({&entry->first});
    if (states_.size() > kMostStates) throw TooManyStates();
    return entry->second;
  }

  void explore(int state, Spelling spelling) {
    // Sets of characters that are apart, each with the nodes to which it leads.
    std::vector<std::pair<Characters, Nodes>> moves{{any_string().characters, {}}};
    for (const int index : *states_[state].nodes) {
      const Node& node = nodes_[index];
      if (node.characters == nullptr) continue;
      for (std::size_t i = moves.size(); i-- > 0;) {
        step(std::ssize(moves[i].first) + std::ssize(*node.characters));
        Characters others = without(moves[i].first, *node.characters);
        if (others == moves[i].first) continue;
        if (!others.empty()) {
          step(std::ssize(moves[i].second));
          moves[i].first = without(moves[i].first, others);
          moves.push_back({std::move(others), moves[i].second});
        }
        moves[i].second.push_back(node.next.front());
      }
    }
    std::map<int, Characters> edges;
    for (auto& [characters, nodes] : moves) {
      if (const std::optional<int> target = state_of(std::move(nodes)))
        std::ranges::copy(characters, std::back_inserter(edges[*target]));
    }
    for (const auto& [target, characters] : edges) {
      std::vector<Expression> ways = spell_character(ebnf_, without(characters, {}), spelling);
      if (ways.empty()) continue;
      states_[state].edges[target] = std::move(ways);
      states_[target].sources.push_back(state);
    }
  }

  bool accepts(int state) const {
    std::int64_t matched = 0;
    for (const int index : *states_[state].nodes) {
      if (!nodes_[index].next.empty()) continue;
      if (nodes_[index].pattern >= wanted_) return false;
      ++matched;
    }
    return matched == wanted_;
  }

  Ebnf& ebnf_;
  const std::int64_t wanted_;  // Those patterns come first.
  int patterns_ = 0;
  std::int64_t steps_ = 0;
  std::vector<Node> nodes_;
  std::map<Nodes, int> numbers_;
  std::vector<State> states_;
};

// How many of its parts may vary in length.
std::int64_t freedoms_of(const Pattern& pattern) {
  std::int64_t freedoms = pattern.count.least != pattern.count.most ? 1 : 0;
  if (pattern.kind == Pattern::Kind::kAlternatives && pattern.parts.size() > 1) ++freedoms;
  for (const Pattern& part : pattern.parts) freedoms += freedoms_of(part);
  return freedoms;
}

}  // namespace

std::optional<Expression> write_matches(Ebnf& ebnf, Patterns patterns, Count length, Spelling spelling) {
  const bool fits = std::ranges::any_of(
      patterns.wanted, [&](const Pattern& pattern) { return lies_within(length_of(pattern), length); });
  const bool alone = patterns.wanted.size() == 1 && patterns.unwanted.empty();
  if (Pattern first = patterns.wanted.front();
      alone && (fits || freedoms_of(first) <= 1) && fit_length(first, length))
    return write_pattern(ebnf, first, spelling);
  try {
    Patterns all = patterns;
    if (!fits) all.wanted.emplace_back(any_string()).count = length;
    return Automaton(ebnf, all).write(spelling);
  } catch (const TooManyStates&) {
    if (fits && !alone) throw;
    for (Pattern& pattern : patterns.wanted) {
      Pattern narrowed = pattern;
      if (!fit_length(narrowed, length)) continue;
      pattern = std::move(narrowed);
      return alone ? write_pattern(ebnf, pattern, spelling) : Automaton(ebnf, patterns).write(spelling);
    }
    throw;
  }
}

}  // namespace longreach::grammar
