#pragma once

#include <gumbo.h>

#include <array>
#include <csetjmp>
#include <exception>
#include <memory>
#include <span>

#include "documents/file.h"

namespace longreach::documents {

using HtmlNode = GumboNode;

// A page as gumbo parses it. All its memory comes from an arena, whose allocator polls and enforces the
// limits, so that a parse can be left at any point. The file must outlive it.
class HtmlTree {
 public:
  // The markup is UTF-8. Throws ReadError past the limits on nesting and memory.
  HtmlTree(const File& file, std::string_view markup, bool xml);

  const HtmlNode& root() const { return *root_; }

 private:
  void parse();
  void* allocate(std::size_t size);
  void release(void* block);
  void* carve(std::size_t bytes);
  void watch(void* block, std::size_t size);
  void check_depth(const HtmlNode& node, int depth) const;
  [[noreturn]] void refuse_depth() const;

  const File& file_;
  std::string markup_;
  const HtmlNode* root_ = nullptr;
  std::vector<std::unique_ptr<char[]>> chunks_;
  std::span<char> unused_;
  std::int64_t bytes_ = 0;
  std::array<void*, 96> free_lists_{};  // By size class.
  std::array<HtmlNode*, 2> newest_{};   // Blocks of a node's size.
  std::uint64_t allocations_ = 0;
  std::uint64_t elements_ = 0;
  std::jmp_buf exit_;
  std::exception_ptr failure_;
};

inline bool is_element(const HtmlNode& node) {
  return node.type == GUMBO_NODE_ELEMENT || node.type == GUMBO_NODE_TEMPLATE;
}
inline bool is_text(const HtmlNode& node) {
  return node.type == GUMBO_NODE_TEXT || node.type == GUMBO_NODE_WHITESPACE || node.type == GUMBO_NODE_CDATA;
}
inline GumboTag tag_of(const HtmlNode& node) {
  return is_element(node) ? node.v.element.tag : GUMBO_TAG_LAST;
}

std::span<const HtmlNode* const> children(const HtmlNode& node);
// These three take an element. The name is in lower case.
std::string tag_name(const HtmlNode& node);
std::optional<std::string_view> attribute(const HtmlNode& node, const char* name);
std::optional<std::int64_t> integer_attribute(const HtmlNode& node, const char* name);
// All the text below it, whether shown or not.
std::string text_content(const HtmlNode& node);

}  // namespace longreach::documents
