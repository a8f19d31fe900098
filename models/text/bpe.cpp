#include "models/text/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <stdexcept>
#include <utility>

#include "models/utf8.h"

namespace longreach::models {
namespace {

// Merging takes about 40 bytes for each of a window's, which then stay in the L2 cache.
constexpr std::size_t kWindowBytes = 8192;
// What follows a window seldom changes a token this far from its end. It must exceed a character.
constexpr std::size_t kOverlapBytes = 256;

std::size_t seam(unsigned char left, unsigned char right) { return left * 256U + right; }

}  // namespace

Bpe::Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, bool whole_words)
    : vocabulary_(vocabulary),
      merges_(std::move(merges)),
      slots_(std::bit_ceil(2 * merges_.size() + 1), kNone),
      whole_words_(whole_words) {
  for (std::size_t index = 0; index < merges_.size(); ++index) {
    const Merge& merge = merges_[index];
    const std::string_view left = vocabulary.bytes(merge.left);
    const std::string_view right = vocabulary.bytes(merge.right);
    if (left.empty() || right.empty() || vocabulary.kind(merge.result) != TokenKind::kText) continue;
    slots_[slot_of(merge.left, merge.right)] = index;
    seams_.set(seam(left.back(), right.front()));
  }
  for (std::size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    byte_tokens_[byte] =
        vocabulary.find_fallback(byte).value_or(text_piece(std::string(1, static_cast<char>(byte))));
  }
}

std::size_t Bpe::independent_prefix(std::string_view word) const {
  if (vocabulary_.alphabet() == Alphabet::kByteLevel) return word.size();
  std::size_t size = 1;
  while (size < word.size() &&
         (utf8::is_continuation(word[size]) || seams_[seam(word[size - 1], word[size])]))
    ++size;
  return size;
}

void Bpe::encode(std::string_view word, Workspace& workspace, const Sink& sink) const {
  if (word.size() >= kNone) throw std::length_error("The text has a word of over 4 GiB. Break it up.");
  if (const Piece whole{whole_words_ ? text_piece(word) : kNoToken, 0}; whole.token != kNoToken)
    return sink({&whole, 1}, 0);
  std::size_t done = 0;
  for (const Cut& cut : find_cuts(word, workspace)) {
    sink(merge_all(word.substr(done, cut.byte - done), workspace), done);
    done = cut.byte;
  }
  sink(merge_all(word.substr(done), workspace), done);
}

// Where a word can be cut into parts that give the same tokens alone as they do in it. The first merge to
// cross a cut would also happen in just the two tokens beside it. So a cut between two tokens of one window
// holds if the next window, which starts there, starts with the same token. If not, that window starts a cut
// earlier.
std::vector<Bpe::Cut> Bpe::find_cuts(std::string_view word, Workspace& workspace) const {
  std::vector<Cut> cuts;
  if (word.size() <= kWindowBytes) return cuts;
  for (std::size_t end = kWindowBytes;;) {
    const std::size_t begin = cuts.empty() ? 0 : cuts.back().byte;
    const std::span<const Piece> pieces = merge_all(word.substr(begin, end - begin), workspace);
    if (!cuts.empty() && pieces.front().token != cuts.back().token) {
      cuts.pop_back();
      continue;
    }
    if (end == word.size()) return cuts;
    const auto late = std::ranges::upper_bound(pieces, end - begin - kOverlapBytes, {}, &Piece::offset);
    const bool can_cut = late - pieces.begin() > 1;
    if (can_cut) cuts.push_back({begin + std::prev(late)->offset, std::prev(late)->token});
    end = std::min(word.size(), end + (can_cut ? kWindowBytes : end - begin));
  }
}

// Takes O(n log n) for n bytes. The result lasts until the workspace is used again.
std::span<const Bpe::Piece> Bpe::merge_all(std::string_view bytes, Workspace& workspace) const {
  link_bytes(bytes, workspace);
  if (vocabulary_.alphabet() == Alphabet::kSentencePiece) link_characters(bytes, workspace);
  merge_links(workspace);
  auto& pieces = workspace.pieces_;
  pieces.clear();
  for (std::uint32_t at = 0; at < bytes.size(); ++at) {
    if (const Token token = workspace.links_[at].token; token != kNoToken) pieces.push_back({token, at});
  }
  return pieces;
}

Token Bpe::text_piece(std::string_view bytes) const {
  const Token token = vocabulary_.find_piece(bytes).value_or(kNoToken);
  return vocabulary_.kind(token) == TokenKind::kText ? token : kNoToken;
}

// The slot that holds the merge of a pair, or the free one where it belongs.
std::size_t Bpe::slot_of(Token left, Token right) const {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const std::uint64_t pair = static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t slot = (pair * kGoldenRatio >> 32) & mask;; slot = (slot + 1) & mask) {
    const std::uint32_t index = slots_[slot];
    if (index == kNone || (merges_[index].left == left && merges_[index].right == right)) return slot;
  }
}

void Bpe::link_bytes(std::string_view word, Workspace& workspace) const {
  auto& links = workspace.links_;
  if (word.size() > links.capacity()) links = decltype(workspace.links_)();  // Growing would hold both.
  links.resize(word.size());
  std::uint32_t previous = kNone;
  for (std::uint32_t at = 0; at < word.size(); ++at) {
    links[at] = {byte_tokens_[static_cast<unsigned char>(word[at])], previous, kNone};
    if (links[at].token == kNoToken) continue;
    if (previous != kNone) links[previous].next = at;
    previous = at;
  }
}

// Puts each character's piece, if it has one, in the place of its bytes.
void Bpe::link_characters(std::string_view word, Workspace& workspace) const {
  auto& links = workspace.links_;
  for (std::uint32_t at = 0, end = 0; at < word.size(); at = end) {
    end = at + utf8::first(word.substr(at)).size;
    const Token piece = text_piece(word.substr(at, end - at));
    if (piece == kNoToken) continue;
    links[at].token = piece;
    links[at].next = links[end - 1].next;
    if (end < word.size()) links[end].previous = at;
    for (std::uint32_t inner = at + 1; inner < end; ++inner) links[inner].token = kNoToken;
  }
}

void Bpe::merge_links(Workspace& workspace) const {
  auto& links = workspace.links_;
  auto& queue = workspace.queue_;
  const auto merge_at = [&](std::uint32_t at) -> const Merge* {
    if (at == kNone || links[at].token == kNoToken || links[at].next == kNone) return nullptr;
    const std::uint32_t index = slots_[slot_of(links[at].token, links[links[at].next].token)];
    return index == kNone ? nullptr : &merges_[index];
  };
  const auto offer = [&](std::uint32_t at) {
    const Merge* merge = merge_at(at);
    if (merge == nullptr) return;
    queue.push_back(std::uint64_t{merge->rank} << 32 | at);
    std::ranges::push_heap(queue, std::greater());
  };

  queue.clear();
  for (std::uint32_t at = 0; at < links.size(); ++at) offer(at);
  while (!queue.empty()) {
    std::ranges::pop_heap(queue, std::greater());
    const auto rank = static_cast<std::uint32_t>(queue.back() >> 32);
    const auto at = static_cast<std::uint32_t>(queue.back());
    queue.pop_back();
    const Merge* merge = merge_at(at);
    if (merge == nullptr || merge->rank != rank) continue;  // One of the two has merged since the offer.

    Workspace::Link& left = links[at];
    Workspace::Link& right = links[left.next];
    left.token = merge->result;
    right.token = kNoToken;
    left.next = right.next;
    if (left.next != kNone) links[left.next].previous = at;
    offer(left.previous);
    offer(at);
  }
}

}  // namespace longreach::models
