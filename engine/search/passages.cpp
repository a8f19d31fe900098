#include "engine/search/passages.h"

#include <algorithm>

#include "engine/vision/marks.h"
#include "kernels/blocks.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;

// To each side of a place. With the rest of its sentences, a passage is then about 60 tokens.
constexpr std::int64_t kMarginTokens = 16;
// What a question matches is often just before or after its answer, so the best few places get more.
constexpr std::int64_t kWidePlaces = 3;
constexpr std::int64_t kWideMarginTokens = 32;
// Of the text's start and of its end, which say what it is and how things stand.
constexpr std::int64_t kEdgeTokens = 16;

class Choice {
 public:
  explicit Choice(const PromptMap& prompt) : prompt_(prompt) {}

  // Takes the text of tokens `first` up to `end`, if the total then stays within `budget`.
  bool add(std::int64_t first, std::int64_t end, std::int64_t budget, bool whole_sentences = true) {
    std::vector<Extent> grown = extents_;
    const Extent wanted = prompt_.extent_of(first, end);
    for (auto document = std::ranges::upper_bound(prompt_.documents, wanted.begin, {}, &Extent::end);
         document != prompt_.documents.end() && document->begin < wanted.end; ++document) {
      const std::string_view text = document->of(prompt_.text);
      if (is_picture(text)) continue;
      Extent part{std::max(wanted.begin, document->begin) - document->begin,
                  std::min(wanted.end, document->end) - document->begin};
      part = whole_sentences ? widen_to_sentences(text, part) : widen_to_characters(text, part);
      if (part.begin < part.end)
        insert(grown, {document->begin + part.begin, document->begin + part.end}, *document);
    }
    if (cost(grown) > budget) return false;
    extents_ = std::move(grown);
    return true;
  }

  const std::vector<Extent>& extents() const { return extents_; }

 private:
  // What lies between two documents, and after anything hidden there, is the heading of the second. It is
  // read with any passage of it.
  std::int64_t cost(std::span<const Extent> extents) const {
    std::int64_t total = 0;
    auto headed = prompt_.documents.begin();
    for (const Extent& extent : extents) {
      total += prompt_.token_at(extent.end) - prompt_.token_at(extent.begin);
      if (extent.begin < headed->end) continue;
      headed = std::ranges::upper_bound(prompt_.documents, extent.begin, {}, &Extent::end);
      const std::size_t hidden = first_ending_after(prompt_.hidden, headed->begin);
      const std::int64_t heading =
          std::max(std::prev(headed)->end, hidden > 0 ? prompt_.hidden[hidden - 1].end : 0);
      total += prompt_.token_at(headed->begin) - prompt_.token_at(heading);
    }
    return total;
  }

  // Joins `extent` with those of its document that it overlaps, or that only white space parts it from.
  void insert(std::vector<Extent>& extents, Extent extent, const Extent& document) const {
    const auto touches = [&](const Extent& other) {
      if (other.begin < document.begin || other.end > document.end) return false;
      const Extent gap{std::min(extent.end, other.end), std::max(extent.begin, other.begin)};
      return gap.begin >= gap.end || is_blank(gap.of(prompt_.text));
    };
    std::erase_if(extents, [&](const Extent& other) {
      if (!touches(other)) return false;
      extent = {std::min(extent.begin, other.begin), std::max(extent.end, other.end)};
      return true;
    });
    extents.insert(std::ranges::upper_bound(extents, extent.begin, {}, &Extent::begin), extent);
  }

  const PromptMap& prompt_;
  std::vector<Extent> extents_;
};

}  // namespace

std::vector<Extent> choose_passages(const PromptMap& prompt, std::span<const std::int64_t> ranked,
                                    std::int64_t budget) {
  Choice choice(prompt);
  const std::int64_t first = prompt.token_at(prompt.documents.front().begin);
  const std::int64_t end = prompt.token_at(prompt.documents.back().end);
  if (end - first <= budget) return {prompt.documents.begin(), prompt.documents.end()};

  // A last block that the text does not fill has no heat, so it is always taken.
  const std::int64_t ending = std::min(end - kEdgeTokens, end / kBlockTokens * kBlockTokens);
  const std::int64_t edge_budget = budget / 6;
  if (!choice.add(ending, end, edge_budget)) choice.add(ending, end, budget, false);
  choice.add(first, first + kEdgeTokens, edge_budget);

  for (std::int64_t rank = 0; rank < std::ssize(ranked); ++rank) {
    const std::int64_t token = ranked[rank];
    const std::int64_t margin = rank < kWidePlaces ? kWideMarginTokens : kMarginTokens;
    if (choice.add(token - margin, token + margin, budget)) continue;
    if (!choice.add(token - kMarginTokens, token + kMarginTokens, budget))
      choice.add(token - kMarginTokens, token + kMarginTokens, budget, false);
    break;
  }
  return choice.extents();
}

std::vector<Extent> reading_order(const PromptMap& prompt, std::span<const Extent> passages,
                                  std::span<const std::int64_t> ranked) {
  // Worth falls with the rank, and is 0 without one.
  std::vector<std::int64_t> passage_worth(passages.size());
  std::vector<std::int64_t> document_worth(prompt.documents.size());
  std::int64_t worth = 0;
  for (auto token = ranked.rbegin(); token != ranked.rend(); ++token) {
    const std::int64_t byte = prompt.extent_of(*token, *token).begin;
    const std::size_t passage = first_ending_after(passages, byte);
    if (passage < passages.size() && passages[passage].begin <= byte)
      passage_worth[passage] = document_worth[first_ending_after(prompt.documents, byte)] = ++worth;
  }
  std::vector<Extent> ordered(passages.begin(), passages.end());
  std::ranges::stable_sort(ordered, {}, [&](const Extent& passage) {
    return std::pair(document_worth[first_ending_after(prompt.documents, passage.begin)],
                     passage_worth[first_ending_after(passages, passage.begin)]);
  });
  return ordered;
}

}  // namespace longreach
