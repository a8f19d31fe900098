#include "documents/web/tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "documents/unicode.h"
#include "documents/web/markup.h"

namespace longreach::documents {
namespace {

// Browsers flatten what lies below 512. The parser's time for a tag grows with the depth.
constexpr int kDeepestElement = 1024;
// "<p>1" takes about 85 bytes for each of its own. Only formatting that is reopened again and again takes
// more.
constexpr std::int64_t kMostTreeBytesPerByte = 200;
constexpr std::int64_t kTreeAllowance = 64 << 20;
constexpr std::size_t kChunkBytes = 64 << 10;
constexpr std::size_t kSmallBlock = 256;
// gumbo aborts at its 10^9th token, and a character is one, or a few if it is reprocessed.
constexpr std::size_t kMostMarkupBytes = 256 << 20;

// gumbo takes such an element within SVG or MathML for HTML's own, and may then abort.
bool sets_insertion_mode(GumboTag tag) {
  constexpr std::array kTags{GUMBO_TAG_SELECT,   GUMBO_TAG_TD,    GUMBO_TAG_TH,       GUMBO_TAG_TR,
                             GUMBO_TAG_TBODY,    GUMBO_TAG_THEAD, GUMBO_TAG_TFOOT,    GUMBO_TAG_CAPTION,
                             GUMBO_TAG_COLGROUP, GUMBO_TAG_HTML,  GUMBO_TAG_TEMPLATE, GUMBO_TAG_FRAMESET};
  return std::ranges::find(kTags, tag) != kTags.end();
}

// A block of a node's size may also be a string, a vector or free. None of those starts with a small integer.
bool holds_element(const HtmlNode* block) {
  std::uint32_t type = 0;
  if (block != nullptr) std::memcpy(&type, block, sizeof type);
  return type == GUMBO_NODE_ELEMENT || type == GUMBO_NODE_TEMPLATE;
}

void append_text_content(const HtmlNode& node, std::string& text) {
  if (is_text(node)) text += node.v.text.text;
  for (const HtmlNode* child : children(node)) append_text_content(*child, text);
}

}  // namespace

HtmlTree::HtmlTree(const File& file, std::string_view markup, bool xml) : file_(file) {
  if (markup.size() > kMostMarkupBytes)
    file.refuse(fmt::format("has more than {} MiB of HTML. Split it.", kMostMarkupBytes >> 20));
  markup_ = prepare_markup(file, markup, xml);
  bytes_ = 2 * std::ssize(markup_);
  parse();
  if (failure_) std::rethrow_exception(failure_);
  check_depth(*root_, 1);
}

// The jump passes only gumbo's frames, which own nothing outside the arena.
void HtmlTree::parse() {
  GumboOptions options = kGumboDefaultOptions;
  options.max_errors = 0;
  options.userdata = this;
  options.deallocator = [](void* self, void* block) { static_cast<HtmlTree*>(self)->release(block); };
  options.allocator = [](void* self, std::size_t size) {
    auto& tree = *static_cast<HtmlTree*>(self);
    try {
      return tree.allocate(size);
    } catch (...) {
      tree.failure_ = std::current_exception();
    }
    std::longjmp(tree.exit_, 1);
  };
  if (setjmp(exit_) == 0) root_ = gumbo_parse_with_options(&options, markup_.data(), markup_.size())->root;
}

// A block follows its size class. Small sizes are rounded to a word, and the others to a power of two.
void* HtmlTree::allocate(std::size_t size) {
  if (++allocations_ % 1024 == 0) file_.options.poll();
  const bool small = size <= kSmallBlock;
  const std::size_t rounded = small ? std::max<std::size_t>((size + 7) / 8 * 8, 8) : std::bit_ceil(size);
  const std::size_t size_class = small ? rounded / 8 : kSmallBlock / 8 + std::countr_zero(rounded);
  void* block = free_lists_[size_class];
  if (block != nullptr) {
    std::memcpy(static_cast<void*>(&free_lists_[size_class]), block, sizeof block);
  } else {
    auto* header = static_cast<std::size_t*>(carve(sizeof size_class + rounded));
    *header = size_class;
    block = header + 1;
  }
  if (small) std::memset(block, 0, rounded);
  watch(block, size);
  return block;
}

void HtmlTree::release(void* block) {
  if (block == nullptr) return;
  std::ranges::replace(newest_, static_cast<HtmlNode*>(block), nullptr);
  void*& list = free_lists_[static_cast<std::size_t*>(block)[-1]];
  std::memcpy(block, static_cast<void*>(&list), sizeof list);
  list = block;
}

void* HtmlTree::carve(std::size_t bytes) {
  if (bytes > unused_.size()) {
    const std::size_t size = bytes > kChunkBytes / 16 ? bytes : kChunkBytes;
    bytes_ += static_cast<std::int64_t>(size);
    if (bytes_ > kTreeAllowance + kMostTreeBytesPerByte * std::ssize(markup_))
      file_.refuse("leaves too many formatting tags open. Save it as plain text.");
    if (bytes_ > file_.options.max_memory_bytes) {
      file_.refuse(fmt::format("takes more than {} MiB to parse as HTML. Split it, or allow more with --ram.",
                               file_.options.max_memory_bytes >> 20));
    }
    char* chunk = chunks_.emplace_back(std::make_unique_for_overwrite<char[]>(size)).get();
    if (size == bytes) return chunk;
    unused_ = {chunk, size};
  }
  void* block = unused_.data();
  unused_ = unused_.subspan(bytes);
  return block;
}

// gumbo reports nothing while it parses, so its newest nodes are looked at here. An element has its parent by
// the time that two more nodes are made.
void HtmlTree::watch(void* block, std::size_t size) {
  for (HtmlNode* node : newest_) {
    if (holds_element(node) && node->v.element.tag_namespace != GUMBO_NAMESPACE_HTML &&
        sets_insertion_mode(node->v.element.tag))
      node->v.element.tag = GUMBO_TAG_UNKNOWN;
  }
  if (size != sizeof(HtmlNode)) return;
  if (holds_element(newest_[0]) && ++elements_ % 61 == 0) {
    int depth = 0;
    for (const HtmlNode* node = newest_[0]->parent; node != nullptr; node = node->parent) {
      if (++depth > kDeepestElement) refuse_depth();
    }
  }
  newest_ = {newest_[1], static_cast<HtmlNode*>(block)};
}

void HtmlTree::check_depth(const HtmlNode& node, int depth) const {
  if (depth > kDeepestElement) refuse_depth();
  for (const HtmlNode* child : children(node)) {
    if (is_element(*child)) check_depth(*child, depth + 1);
  }
}

void HtmlTree::refuse_depth() const {
  file_.refuse(fmt::format("nests its elements more than {} deep. Save it as plain text.", kDeepestElement));
}

std::span<const HtmlNode* const> children(const HtmlNode& node) {
  if (!is_element(node)) return {};
  const GumboVector& nodes = node.v.element.children;
  return {reinterpret_cast<const HtmlNode* const*>(nodes.data), nodes.length};
}

std::string tag_name(const HtmlNode& node) {
  const GumboElement& element = node.v.element;
  if (element.tag != GUMBO_TAG_UNKNOWN) return gumbo_normalized_tagname(element.tag);
  const std::string_view tag(element.original_tag.data, element.original_tag.length);
  return tag.empty() ? "" : lower_ascii(tag.substr(1, tag.find_first_of(" \t\n\f\r/>") - 1));
}

std::optional<std::string_view> attribute(const HtmlNode& node, const char* name) {
  const GumboAttribute* found = gumbo_get_attribute(&node.v.element.attributes, name);
  if (found == nullptr) return std::nullopt;
  return found->value;
}

std::optional<std::int64_t> integer_attribute(const HtmlNode& node, const char* name) {
  std::string_view digits = trim(attribute(node, name).value_or(""));
  if (digits.starts_with('+')) digits.remove_prefix(1);
  std::int32_t value = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc())
    return std::nullopt;
  return value;
}

std::string text_content(const HtmlNode& node) {
  std::string text;
  append_text_content(node, text);
  return text;
}

}  // namespace longreach::documents
