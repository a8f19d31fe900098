#include "models/text/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <stdexcept>
#include <utility>

namespace longreach::models {

Bpe::Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, bool whole_words)
    : vocabulary_(vocabulary),
      merges_(std::move(merges)),
      ranks_(std::bit_ceil(2 * merges_.size() + 1), kNone),
      whole_words_(whole_words) {
  for (std::size_t rank = 0; rank < merges_.size(); ++rank) {
    const Merge& merge = merges_[rank];
    if (vocabulary.kind(merge.result) == TokenKind::kText) ranks_[slot_of(merge.left, merge.right)] = rank;
  }
  for (std::size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    byte_tokens_[byte] = text_piece(std::string(1, static_cast<char>(byte)));
  }
}

std::span<const Bpe::Piece> Bpe::encode(std::string_view word, Workspace& workspace) const {
  if (word.size() >= kNone) throw std::length_error("The text has a word of over 4 GiB. Break it up.");
  auto& pieces = workspace.pieces_;
  pieces.clear();
  if (const Token whole = whole_words_ ? text_piece(word) : kNoToken; whole != kNoToken) {
    pieces.push_back({whole, 0});
    return pieces;
  }

  link_bytes(word, workspace);
  merge_links(workspace);
  for (std::uint32_t at = 0; at < word.size(); ++at) {
    if (const Token token = workspace.links_[at].token; token != kNoToken) pieces.push_back({token, at});
  }
  return pieces;
}

Token Bpe::text_piece(std::string_view bytes) const {
  const Token token = vocabulary_.find_piece(bytes).value_or(kNoToken);
  return vocabulary_.kind(token) == TokenKind::kText ? token : kNoToken;
}

// The slot that holds the rank of a pair, or the free one where it belongs.
std::size_t Bpe::slot_of(Token left, Token right) const {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const std::uint64_t pair = static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
  const std::size_t mask = ranks_.size() - 1;
  for (std::size_t slot = (pair * kGoldenRatio >> 32) & mask;; slot = (slot + 1) & mask) {
    const std::uint32_t rank = ranks_[slot];
    if (rank == kNone || (merges_[rank].left == left && merges_[rank].right == right)) return slot;
  }
}

void Bpe::link_bytes(std::string_view word, Workspace& workspace) const {
  auto& links = workspace.links_;
  links.resize(word.size());
  std::uint32_t previous = kNone;
  for (std::uint32_t at = 0; at < word.size(); ++at) {
    links[at] = {byte_tokens_[static_cast<unsigned char>(word[at])], previous, kNone};
    if (links[at].token == kNoToken) continue;
    if (previous != kNone) links[previous].next = at;
    previous = at;
  }
}

void Bpe::merge_links(Workspace& workspace) const {
  auto& links = workspace.links_;
  auto& queue = workspace.queue_;
  const auto rank_at = [&](std::uint32_t at) {
    if (at == kNone || links[at].token == kNoToken || links[at].next == kNone) return kNone;
    return ranks_[slot_of(links[at].token, links[links[at].next].token)];
  };
  const auto offer = [&](std::uint32_t at) {
    const std::uint64_t rank = rank_at(at);
    if (rank == kNone) return;
    queue.push_back(rank << 32 | at);
    std::ranges::push_heap(queue, std::greater());
  };

  queue.clear();
  for (std::uint32_t at = 0; at < links.size(); ++at) offer(at);
  while (!queue.empty()) {
    std::ranges::pop_heap(queue, std::greater());
    const auto rank = static_cast<std::uint32_t>(queue.back() >> 32);
    const auto at = static_cast<std::uint32_t>(queue.back());
    queue.pop_back();
    if (rank_at(at) != rank) continue;  // One of the two has merged since the pair was offered.

    Workspace::Link& left = links[at];
    Workspace::Link& right = links[left.next];
    left.token = merges_[rank].result;
    right.token = kNoToken;
    left.next = right.next;
    if (left.next != kNone) links[left.next].previous = at;
    offer(left.previous);
    offer(at);
  }
}

}  // namespace longreach::models
