#pragma once

#include "documents/office/blocks.h"
#include "documents/office/xml.h"

namespace longreach::documents {

// The paragraphs, lists, tables and frames of OpenDocument, which are the same in texts, sheets and slides.
class OpenText {
 public:
  // The package must outlive it.
  explicit OpenText(Package& package) : package_(package), file_(package.file()), notes_(file_) {}

  // Takes note of a style or a form's control. Returns whether the element is one.
  bool learn(const Element& element);

  // Of a section, a sheet, a slide or text.
  bool is_hidden(const Element& element) const;
  bool is_struck(const Element& element, bool otherwise = false) const;

  void add_block(const Element& element, Blocks& out);
  void add_row(const Element& row, TableRows& table, Blocks& out);
  // All that the element holds, as one line.
  std::string flatten(const Element& element);

  // The foot- and endnotes that were met, and are yet to be written.
  Blocks& notes() { return notes_; }

 private:
  struct Style {
    std::string parent;
    std::optional<bool> hidden;
    std::optional<bool> struck;
    std::optional<Script> script;
    std::optional<std::string> list;
  };
  struct Level {
    bool bullet = false;
    std::string format, prefix, suffix;
    int start = 1;
    int shown_levels = 1;
  };
  using ListStyle = std::map<int, Level>;
  struct List {
    std::string_view style;
    ListCounter* counter = nullptr;
    int level = -1;
  };

  void learn_style(const Element& element);
  template <class Value>
  std::optional<Value> inherited(const Element& element, std::optional<Value> Style::*property) const;
  std::string next_marker(const List& list, const Element& item);
  void add_list(const Element& element, List list, Blocks& out);
  void add_paragraph(const Element& element, Block block, Blocks& out);
  void add_inline(const Element& parent, Script script, Runs& runs, Blocks& floating);
  std::string formula_text(const Element& object);
  void hold(const Element& element);

  Package& package_;
  const File& file_;
  ByName<Style> styles_;           // By family and name.
  ByName<ListStyle> list_styles_;  // That of headings has no name.
  ByName<std::string> controls_;
  ByName<ListCounter> counters_;  // By the id of a list that others may go on with, or else by its style.
  ByName<ListCounter*> lists_;    // By id.
  ByName<ListCounter*> latest_;   // By style.
  ListCounter outline_;
  Blocks notes_;
  std::int64_t held_ = 0;
};

}  // namespace longreach::documents
