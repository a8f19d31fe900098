#pragma once

#include <unordered_map>

#include "documents/web/tree.h"

namespace longreach::documents {

// The properties that change what a page says. A value is in lower case, and empty where none is set.
struct CssStyle {
  std::string display, visibility, vertical_align, white_space, text_decoration, list_style, top, font_size,
      position, floats;

  // It is a box of its own, which may lie far from the text before it.
  bool is_box() const {
    return display.starts_with("inline-") || position == "absolute" || position == "fixed" ||
           floats == "left" || floats == "right";
  }

  // Some pages set a superscript as smaller text that is moved up.
  bool is_raised() const {
    return vertical_align == "super" || (!font_size.empty() && top.starts_with('-') && top.ends_with("em") &&
                                         !top.starts_with("-0.0") && !top.starts_with("-0.1"));
  }
};

// A page's style elements, for a wide screen. Selectors of tags, classes, ids and ancestors are matched. A
// rule that asks for more may show an element, and never hides one. The tree must outlive it.
class StyleSheet {
 public:
  StyleSheet(const File& file, const HtmlNode& root, std::int64_t markup_bytes);

  // With its style and hidden attributes. Nothing is inherited. Throws ReadError past the limit on matching.
  CssStyle style_of(const HtmlNode& element) const;
  bool hides(const HtmlNode& element) const { return style_of(element).display == "none"; }

 private:
  struct Declaration {
    std::string CssStyle::*property;
    std::string value;
    bool important = false;
  };
  struct Compound {
    std::vector<std::string> parts;  // Such as "p", ".note" and "#top".
    bool child = false;              // Of the one before it.
  };
  struct Rule {
    std::vector<Compound> selector;
    std::vector<Declaration> declarations;
    std::int64_t specificity = 0;
    std::int64_t order = 0;
  };

  static std::vector<Declaration> parse_declarations(std::string_view block);
  bool matches(const Rule& rule, const HtmlNode& element) const;
  void collect(const HtmlNode& node);
  void parse_sheet(std::string_view css);
  void add_rule(std::string_view selector, std::vector<Declaration> declarations);

  const File& file_;
  std::unordered_map<std::string, std::vector<Rule>> rules_;  // By one part of the last compound.
  std::int64_t count_ = 0;
  mutable std::int64_t steps_left_;
};

}  // namespace longreach::documents
