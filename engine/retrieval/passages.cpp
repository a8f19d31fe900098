#include "engine/retrieval/passages.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "engine/prompt/prompt.h"
#include "engine/prompt/sentences.h"
#include "engine/prompt/words.h"
#include "kernels/blocks.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;

// To each side of a hit. With the rest of its sentences, a passage is then about 60 tokens.
constexpr std::int64_t kMarginTokens = 16;
// What a question matches is often just before or after its answer, so the best few hits get more.
constexpr std::int64_t kWideHits = 3;
constexpr std::int64_t kWideMarginTokens = 32;
// Of the text's start and of its end, which say what it is and how things stand.
constexpr std::int64_t kEdgeTokens = 16;

class Packer {
 public:
  explicit Packer(const PromptMap& prompt) : prompt_(prompt) {}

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

// Fewer meet in a sentence by chance.
constexpr std::int64_t kLeastTerms = 3;
// Of the question, by IDF.
constexpr float kRepeatedShare = 0.8F;
constexpr float kLeastSubjectShare = 0.5F;
constexpr std::int64_t kLongestSubjectTokens = 96;

struct Said {
  std::int64_t terms = 0;
  float idf = 0;
};

Said said_in(std::string_view sentence, std::span<const QueryTerm> query_terms) {
  const std::vector<Word> words = content_words(sentence);
  Said said;
  for (const QueryTerm& query_term : query_terms) {
    if (std::ranges::find(words, query_term.term, &Word::term) != words.end())
      said = {said.terms + 1, said.idf + query_term.idf};
  }
  return said;
}

// In a log or a table, each line counts as one.
std::vector<Extent> sentences_of(std::string_view text, std::span<const Extent> passages) {
  std::vector<Extent> sentences;
  for (const Extent& passage : passages) {
    for (const Extent& sentence : split_sentences(text, passage)) {
      const bool lined =
          std::ranges::count(unwrap(text, sentence), '\n') > 1 && !sentence.of(text).ends_with('.');
      std::ranges::copy(lined ? lines_of(text, sentence) : std::vector{sentence},
                        std::back_inserter(sentences));
    }
  }
  return sentences;
}

using Words = std::set<std::string>;

const Words kFirst = {"earliest", "first", "oldest", "opening"};
const Words kLast = {"final", "last", "latest", "newest"};
const Words kLines = {"entry", "line"};
const Words kIdle = {"document", "file", "give", "it",   "its",  "log",  "me",   "please", "quote",
                     "read",     "s",    "say",  "says", "show", "tell", "text", "this",   "very"};

// Of a line that goes on for longer.
constexpr std::int64_t kLongestLineBytes = 256;

// The documents that have lines. Old turns count only where there is no other text.
std::vector<Extent> texts_of(const PromptMap& prompt) {
  std::vector<Extent> texts;
  std::vector<Extent> turns;
  for (const Extent& document : prompt.documents) {
    if (!is_picture(document.of(prompt.text)))
      (overlaps(prompt.turns, document) ? turns : texts).push_back(document);
  }
  return texts.empty() ? turns : texts;
}

}  // namespace

std::vector<Extent> choose_passages(const PromptMap& prompt, std::span<const std::int64_t> ranked,
                                    std::int64_t budget) {
  Packer packer(prompt);
  const std::int64_t first = prompt.token_at(prompt.documents.front().begin);
  const std::int64_t end = prompt.token_at(prompt.documents.back().end);
  if (end - first <= budget) return {prompt.documents.begin(), prompt.documents.end()};

  // A last block that the text does not fill has no attention score, so it is always taken.
  const std::int64_t ending = std::min(end - kEdgeTokens, end / kBlockTokens * kBlockTokens);
  const std::int64_t edge_budget = budget / 6;
  if (!packer.add(ending, end, edge_budget)) packer.add(ending, end, budget, false);
  packer.add(first, first + kEdgeTokens, edge_budget);

  for (std::int64_t rank = 0; rank < std::ssize(ranked); ++rank) {
    const std::int64_t token = ranked[rank];
    const std::int64_t margin = rank < kWideHits ? kWideMarginTokens : kMarginTokens;
    if (packer.add(token - margin, token + margin, budget)) continue;
    if (!packer.add(token - kMarginTokens, token + kMarginTokens, budget))
      packer.add(token - kMarginTokens, token + kMarginTokens, budget, false);
    break;
  }
  return packer.extents();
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

std::vector<Extent> find_quotes(const PromptMap& prompt, std::span<const QueryTerm> query_terms,
                                std::span<const Extent> passages, std::int64_t budget) {
  float asked = 0;
  for (const QueryTerm& query_term : query_terms) asked += query_term.idf;
  std::vector<Extent> found;
  for (const Extent& sentence : sentences_of(prompt.text, passages)) {
    const Said said = said_in(sentence.of(prompt.text), query_terms);
    if (said.terms < kLeastTerms || said.idf < kRepeatedShare * asked) continue;
    budget -= prompt.token_at(sentence.end) - prompt.token_at(sentence.begin);
    if (budget < 0) return {};
    found.push_back(sentence);
  }
  return found;
}

std::optional<Extent> find_subject(const PromptMap& prompt, std::span<const QueryTerm> query_terms,
                                   std::span<const Extent> passages) {
  float most = 0;
  for (const QueryTerm& query_term : query_terms)
    most +=
        std::ranges::any_of(query_term.mentions, &Mention::literal) ? kLeastSubjectShare * query_term.idf : 0;
  std::optional<Extent> subject;
  for (const Extent& sentence : sentences_of(prompt.text, passages)) {
    const float said = said_in(sentence.of(prompt.text), query_terms).idf;
    if (said <= most ||
        prompt.token_at(sentence.end) - prompt.token_at(sentence.begin) > kLongestSubjectTokens)
      continue;
    most = said;
    subject = sentence;
  }
  return subject;
}

std::optional<Extent> find_edge(const PromptMap& prompt, std::string_view question) {
  bool first = false;
  bool last = false;
  bool line = false;
  for (const Word& word : content_words(question)) {
    const std::string lower = lower_case(word.text);
    bool* flag = kFirst.contains(lower)   ? &first
                 : kLast.contains(lower)  ? &last
                 : kLines.contains(lower) ? &line
                                          : nullptr;
    if (flag == nullptr && !kIdle.contains(lower)) return std::nullopt;
    if (flag != nullptr) *flag = true;
  }
  if (!line || first == last) return std::nullopt;
  const std::vector<Extent> texts = texts_of(prompt);
  if (texts.empty()) return std::nullopt;

  const Extent document = trim(prompt.text, first ? texts.front() : texts.back());
  const std::string_view text = document.of(prompt.text);
  const std::int64_t size = std::ssize(text);
  const auto length = static_cast<std::int64_t>(first ? std::min(text.find('\n'), text.size())
                                                      : text.size() - (text.rfind('\n') + 1));
  const std::int64_t kept = std::min(length, kLongestLineBytes);
  const Extent edge = widen_to_characters(text, first ? Extent{0, kept} : Extent{size - kept, size});
  return Extent{document.begin + edge.begin, document.begin + edge.end};
}

}  // namespace longreach
