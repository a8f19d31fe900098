#include "documents/web/html.h"

#include <algorithm>
#include <array>
#include <utility>

#include "documents/notation.h"
#include "documents/strings.h"
#include "documents/text/encoding.h"
#include "documents/unicode.h"
#include "documents/web/controls.h"
#include "documents/web/list_marker.h"
#include "documents/web/markup.h"
#include "documents/web/mathml.h"
#include "documents/web/table.h"

namespace longreach::documents {
namespace {

constexpr std::size_t kSniffedBytes = 1024;
// Each level copies its text, so scripts and quotes below this are not marked.
constexpr int kDeepestCapture = 8;
constexpr std::size_t kPolledBytes = 4096;
constexpr std::size_t kLongestWord = 32;
// A row of a layout table stays on one line if none of its cells has more text.
constexpr std::int64_t kShortCellBytes = 120;

constexpr std::string_view kUnseenElements = " audio datalist iframe noembed noframes rp script style video ";
constexpr std::string_view kUnseenSvg = " clippath defs desc mask metadata pattern symbol title ";
constexpr std::string_view kParagraphElements =
    " address article aside blockquote center details dl fieldset figure footer form header hgroup hr "
    "listing main "
    "nav p plaintext pre search section title xmp ";
constexpr std::string_view kLineElements = " caption dd div dt figcaption legend option summary ";

// Valid UTF-8, with plain spaces, and without controls, soft hyphens and other characters that take no room.
std::string visible_text(std::string_view text) {
  const auto plain = [](char c) { return (c >= ' ' && c < 0x7F) || c == '\n' || c == '\t'; };
  if (std::ranges::all_of(text, plain)) return std::string(text);
  std::string out;
  while (!text.empty()) {
    const Character c = take_character(text);
    if (c.code == 0xA0 || c.code == '\r' || c.code == '\f') {
      out += ' ';
    } else if (!c.valid()) {
      out += "\uFFFD";
    } else if (c.code < 0xA0 ? plain(c.bytes[0]) : c.code != 0xAD && c.code != 0x200B && c.code != 0xFEFF) {
      out += c.bytes;
    }
  }
  return out;
}

// Walks the tree, and writes what a browser would show.
class PageRenderer {
 public:
  // Only a page that is a file of its own has lines and a title.
  PageRenderer(const File& file, std::string_view markup, bool xml, bool whole_file, Writer& writer)
      : file_(file),
        writer_(writer),
        whole_file_(whole_file),
        tree_(file, markup, xml),
        styles_(file, tree_.root(), std::ssize(markup)),
        tables_(file, styles_, std::ssize(markup)) {}

  bool render() {
    writer_.paragraph();
    visit(tree_.root());
    writer_.paragraph();
    return has_text_;
  }

 private:
  enum Break : std::uint8_t { kNone, kSpace, kLine, kParagraph };

  struct List {
    std::int64_t next = 1;
    std::int64_t step = 1;
    std::string type = "disc";
  };

  // What an element passes on to its children.
  struct Inherited {
    bool invisible = false;
    bool preformatted = false;
    bool in_heading = false;
    bool in_item = false;
    bool in_pre = false;
    bool flex = false;
    int list_depth = -1;
    List* list = nullptr;
  };

  void locate(std::int64_t line) {
    if (whole_file_ && captured_ == nullptr && line > 0) writer_.locate(line);
  }

  void put(std::string_view text) {
    if (text.empty()) return;
    if (std::exchange(parts_digits_, false) && is_digit(text[0])) put(" ");
    const std::size_t start = text.find_last_of(kHtmlSpace) + 1;
    if (start > 0 || word_.size() > kLongestWord) word_.clear();
    word_ += text.substr(start, kLongestWord);
    last_ = text.back();
    if (!is_blank(text)) marker_waits_ = after_br_ = false, has_text_ = true;
    if (captured_ == nullptr) return state_.preformatted ? writer_.verbatim(text) : writer_.text(text);
    for (const char c : text) {
      if (kHtmlSpace.find(c) == std::string_view::npos) {
        *captured_ += c;
      } else if (!captured_->ends_with(' ')) {
        *captured_ += ' ';
      }
    }
  }

  void put_apart(const HtmlNode& node, std::string_view text) {
    if (state_.invisible || is_blank(text)) return;
    locate(node.v.element.start_pos.line);
    put(' ' + visible_text(text) + ' ');
  }

  // A cell or a heading stays on one line, and an item with its marker, whatever blocks they hold.
  void separate(Break kind) {
    if (kind == kNone || (marker_waits_ && captured_ == nullptr)) return;
    last_ = ' ';
    word_.clear();
    if (captured_ != nullptr) return put(" ");
    if (kind == kSpace || state_.in_heading) return writer_.text(" ");
    kind == kLine || state_.in_item ? writer_.line_break() : writer_.paragraph();
  }

  // What `write` puts, on one line.
  template <class Write>
  std::string capture(const Write& write) {
    std::string text;
    std::string* outer = std::exchange(captured_, &text);
    const bool waited = marker_waits_;
    parts_digits_ = false;
    ++captures_;
    write();
    --captures_;
    if (text.size() > kPolledBytes) file_.options.poll();
    captured_ = outer;
    marker_waits_ = waited;
    return text;
  }

  std::string cell_text(const HtmlNode& cell) {
    return std::string(trim(capture([&] { visit(cell); })));
  }

  void visit_children(const HtmlNode& node) {
    for (const HtmlNode* child : children(node)) visit(*child);
  }

  void visit(const HtmlNode& node) {
    if (++visits_ % 1024 == 0) file_.options.poll();
    if (is_text(node)) return write_text(node.v.text);
    if (!is_element(node)) return;
    const std::string name = tag_name(node);
    const CssStyle style = styles_.style_of(node);
    if (!is_shown(node, name, style)) return;
    const Break kind = break_of(node, name, style);
    const Inherited outer = state_;
    separate(kind);
    state_.flex = style.display.ends_with("flex") || style.display.ends_with("grid");
    if (is_among(style.visibility, " hidden collapse visible ") && name != "html" && name != "body")
      state_.invisible = style.visibility != "visible";
    state_.preformatted |= is_among(name, " listing plaintext pre xmp ") ||
                           is_among(style.white_space, " break-spaces pre pre-line pre-wrap ");
    parts_digits_ |= style.is_box() && is_digit(last_);
    write_element(node, name, style);
    parts_digits_ |= style.is_box() && is_digit(last_);
    state_ = outer;
    separate(kind);
  }

  bool is_shown(const HtmlNode& node, const std::string& name, const CssStyle& style) const {
    // A page that hides itself waits for a script to show it.
    if (name == "html" || name == "body") return true;
    if (style.display == "none" || is_among(name, kUnseenElements)) return false;
    if (node.v.element.tag_namespace == GUMBO_NAMESPACE_SVG)
      return !is_among(name, kUnseenSvg) && attribute(node, "display") != "none";
    if (name == "title") return whole_file_ && tag_of(*node.parent) == GUMBO_TAG_HEAD;
    if (name == "template") return attribute(node, "shadowrootmode").has_value();
    if (attribute(node, "dialog") || attribute(node, "popover")) return attribute(node, "open").has_value();
    // KaTeX draws each formula a second time, after its MathML.
    return attribute(node, "class") != "katex-html" || node.index_within_parent == 0;
  }

  Break break_of(const HtmlNode& node, const std::string& name, const CssStyle& style) const {
    if (node.v.element.tag_namespace == GUMBO_NAMESPACE_SVG)
      return name == "text" || attribute(node, "x") || attribute(node, "dy") ? kSpace : kNone;
    if (name == "math") return attribute(node, "display") == "block" ? kLine : kNone;
    const Break usual = is_among(name, kParagraphElements) ? kParagraph
                        : is_among(name, kLineElements)    ? kLine
                                                           : kNone;
    if (style.display.starts_with("inline") && usual != kNone) return kSpace;
    if (is_among(style.display, " block flex grid list-item table table-row ")) return std::max(usual, kLine);
    return state_.flex || name == "button" || style.display == "table-cell" ? std::max(usual, kSpace) : usual;
  }

  void write_text(const GumboText& node) {
    if (state_.invisible) return;
    const std::string text = visible_text(node.text);
    // A character reference may stand for a line feed, too.
    const std::string_view source(node.original_text.data, node.original_text.length);
    std::int64_t line = node.start_pos.line;
    const std::int64_t last_line =
        line + (text.find('\n') == std::string::npos ? 0 : std::ranges::count(source, '\n'));
    for (std::string_view rest = text; !rest.empty(); ++line) {
      const std::string_view piece = rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1);
      rest.remove_prefix(piece.size());
      if (state_.preformatted ? piece != "\n" : !is_blank(piece)) locate(std::min(line, last_line));
      put(piece);
    }
  }

  void write_element(const HtmlNode& node, const std::string& name, const CssStyle& style) {
    const GumboTag tag = tag_of(node);
    if (name == "math") return write_math(node);
    if (node.v.element.tag_namespace != GUMBO_NAMESPACE_HTML) return visit_children(node);
    if (tag == GUMBO_TAG_BR) {
      state_.preformatted ? put("\n") : separate(std::exchange(after_br_, true) ? kParagraph : kLine);
    } else if (tag == GUMBO_TAG_IMG) {
      put_apart(node, attribute(node, "alt").value_or(""));
    } else if (is_among(name, " input meter progress select textarea ")) {
      put_apart(node, control_text(node));
    } else if (tag >= GUMBO_TAG_H1 && tag <= GUMBO_TAG_H6) {
      write_heading(node, tag - GUMBO_TAG_H1 + 1);
    } else if (tag == GUMBO_TAG_PRE && captured_ == nullptr && !state_.in_pre) {
      write_pre(node);
    } else if (is_among(name, " dir menu ol ul ")) {
      write_list(node, style);
    } else if (tag == GUMBO_TAG_LI) {
      write_item(node, style);
    } else if (tag == GUMBO_TAG_TABLE) {
      write_table(node);
    } else if (tag == GUMBO_TAG_TD || tag == GUMBO_TAG_TH || captures_ >= kDeepestCapture) {
      visit_children(node);
    } else {
      write_inline(node, name, style);
    }
  }

  void write_inline(const HtmlNode& node, const std::string& name, const CssStyle& style) {
    const GumboTag tag = tag_of(node);
    if (tag == GUMBO_TAG_SUP || style.is_raised()) {
      write_script(node, '^');
    } else if (tag == GUMBO_TAG_SUB || style.vertical_align == "sub") {
      write_script(node, '_');
    } else if (is_among(name, " del s strike ") ||
               style.text_decoration.find("line-through") != std::string::npos) {
      write_between(node, kStrike, kStrike);
    } else if (tag == GUMBO_TAG_RT) {
      write_between(node, "(", ")");
    } else if (tag == GUMBO_TAG_Q) {
      write_between(node, "“", "”");
    } else {
      visit_children(node);
    }
  }

  // The spaces at the ends of `content` stay outside its replacement.
  void put_instead(const HtmlNode& node, std::string_view content, std::string_view replacement) {
    if (content.starts_with(' ')) put(" ");
    if (!is_blank(content)) locate(node.v.element.start_pos.line), put(replacement);
    if (content.ends_with(' ')) put(" ");
  }

  // Its digits join none beside it.
  void write_math(const HtmlNode& node) {
    if (state_.invisible) return;
    const std::string text = visible_text(linear_math(node));
    parts_digits_ = is_digit(last_);
    put_instead(node, text, trim(text));
    parts_digits_ = true;
  }

  void write_between(const HtmlNode& node, const char* open, const char* close) {
    const std::string content = capture([&] { visit_children(node); });
    put_instead(node, content, open + std::string(trim(content)) + close);
  }

  void write_script(const HtmlNode& node, char mark) {
    const char before = last_;
    const bool after_price = std::ranges::any_of(std::array{"$", "€", "£", "¥"},
                                                 [&](const char* sign) { return word_.starts_with(sign); }) &&
                             is_digit(before);
    const std::string content = capture([&] { visit_children(node); });
    const std::string text(trim(content));
    const auto is_link = [](const HtmlNode* child) {
      return tag_of(*child) == GUMBO_TAG_A && attribute(*child, "href");
    };
    const bool number = std::ranges::all_of(text, is_digit);
    // Two raised digits after a price may be its cents.
    const bool note =
        mark == '^' &&
        (std::ranges::any_of(children(node), is_link) || (after_price && number && text.size() == 1) ||
         (tag_of(*node.parent) == GUMBO_TAG_A && children(*node.parent).size() == 1));
    const bool ordinal = is_digit(before) && is_among(text, " st nd rd th er re ème º ª ");
    const bool formula = mark == '_' && number && ((before >= 'A' && before <= 'z') || before == ')');
    if (ordinal || formula || text.starts_with('[') || is_among(text, " ® ™ © * ** † ‡ ")) {
      put_instead(node, content, text);
    } else {
      put_instead(node, content, note ? " [" + text + ']' : mark + grouped(text));
    }
    parts_digits_ = !text.empty() && !content.ends_with(' ');
  }

  // A fence keeps a line such as "# reboot" from reading as a heading.
  void write_pre(const HtmlNode& node) {
    state_.in_pre = true;
    const std::string text = text_content(node);
    const bool needs_fence =
        !state_.invisible && (text.starts_with('#') || text.find("\n#") != std::string::npos);
    const std::string fence = needs_fence ? fence_for(text) : "";
    if (needs_fence) locate(node.v.element.start_pos.line), put(fence), writer_.line_break();
    visit_children(node);
    if (needs_fence) writer_.line_break(), put(fence);
  }

  void write_heading(const HtmlNode& node, int level) {
    const bool marked = captured_ == nullptr && !marker_waits_ && !state_.in_heading;
    separate(kParagraph);
    if (marked) writer_.heading(level), marker_waits_ = true;
    const bool outer = std::exchange(state_.in_heading, true);
    visit_children(node);
    state_.in_heading = outer;
    if (marked) marker_waits_ = false, writer_.paragraph();
    separate(kParagraph);
  }

  // A list that shows no markers mostly numbers its items by counters, so it keeps its numbers.
  static std::string list_type(const HtmlNode& node, const CssStyle& style, const std::string& usual) {
    if (style.list_style.starts_with("decimal") || html_list_marker(1, style.list_style) != "1.")
      return style.list_style;
    return std::string(attribute(node, "type").value_or(usual).substr(0, 16));
  }

  void write_list(const HtmlNode& node, const CssStyle& style) {
    const bool ordered = tag_of(node) == GUMBO_TAG_OL;
    List list{.type = list_type(node, style, ordered ? "1" : "disc")};
    if (ordered && attribute(node, "reversed")) {
      list.step = -1;
      list.next = std::ranges::count_if(children(node), [&](const HtmlNode* child) {
        return tag_of(*child) == GUMBO_TAG_LI && !styles_.hides(*child);
      });
    }
    list.next = integer_attribute(node, "start").value_or(list.next);
    const Break kind = state_.list == nullptr ? kParagraph : kLine;
    separate(kind);
    state_.list = &list;
    ++state_.list_depth;
    visit_children(node);
    state_.list = nullptr;
    separate(kind);
  }

  void write_item(const HtmlNode& node, const CssStyle& style) {
    List stray;
    List& list = state_.list != nullptr ? *state_.list : stray;
    const std::int64_t number = integer_attribute(node, "value").value_or(list.next);
    list.next = number + list.step;
    const std::string marker = html_list_marker(number, list_type(node, style, list.type));
    if (captured_ != nullptr) {
      if (!state_.invisible) put(' ' + marker + ' ');
      visit_children(node);
      return put(" ");
    }
    writer_.item(state_.list_depth, marker);
    marker_waits_ = state_.in_item = true;
    visit_children(node);
    std::exchange(marker_waits_, false) ? writer_.paragraph() : writer_.line_break();
  }

  void write_table(const HtmlNode& node) {
    const HtmlTable table = tables_.place_cells(node);
    state_.preformatted = false;
    separate(kParagraph);
    for (const HtmlNode* caption : table.captions) visit(*caption);
    if (captured_ != nullptr) {
      for (const HtmlTable::Row& row : table.rows) {
        if (&row != table.rows.data()) put("; ");
        put(joined_cells(row, ", "));
      }
    } else if (tables_.is_layout(node, table)) {
      for (const HtmlTable::Row& row : table.rows) write_layout_row(row);
    } else {
      marker_waits_ = false;
      writer_.paragraph();
      tables_.emit_rows(
          table, [&](const HtmlNode& cell) { return cell_text(cell); },
          [&](const HtmlNode& row, std::span<const std::string> cells) {
            locate(row.v.element.start_pos.line);
            if (cells.size() > 1) return writer_.row(cells);
            writer_.text(cells[0]);
            writer_.paragraph();
          });
      writer_.end_table();
    }
    separate(kParagraph);
  }

  std::string joined_cells(const HtmlTable::Row& row, std::string_view separator) {
    std::string line;
    for (const HtmlTable::Cell& cell : row.cells) {
      const std::string text = cell_text(*cell.node);
      if (captured_ != nullptr ? &cell != row.cells.data() : !line.empty() && !text.empty())
        line += separator;
      line += text;
    }
    return line;
  }

  void write_layout_row(const HtmlTable::Row& row) {
    const auto is_short = [&](const HtmlTable::Cell& cell) {
      const TableLayout::Content content = tables_.measure(*cell.node);
      return !content.structured && content.bytes <= kShortCellBytes;
    };
    if (row.cells.size() > 1 && std::ranges::all_of(row.cells, is_short)) {
      const std::string line = joined_cells(row, " | ");
      put_instead(*row.node, line, line);
      return separate(kLine);
    }
    for (const HtmlTable::Cell& cell : row.cells) {
      visit(*cell.node);
      separate(kLine);
    }
  }

  const File& file_;
  Writer& writer_;
  bool whole_file_;
  HtmlTree tree_;
  StyleSheet styles_;
  TableLayout tables_;
  Inherited state_;
  std::string* captured_ = nullptr;  // Where text goes instead of to the writer.
  bool marker_waits_ = false;        // An item or a heading has no text yet.
  int captures_ = 0;
  bool has_text_ = false;
  bool after_br_ = false;
  bool parts_digits_ = false;  // A digit that comes next is of another number.
  char last_ = ' ';
  std::string word_;  // The start of the last one.
  std::uint32_t visits_ = 0;
};

}  // namespace

bool is_html(const File& file) {
  // Many programs export a page under the name of an old Office format.
  if (const std::string extension = file.extension();
      !extension.empty() && extension != ".xls" && extension != ".doc")
    return is_among(extension, " .htm .html .shtml .xhtml ");
  const std::string start = lower_ascii(trim(file.bytes.substr(0, kSniffedBytes)));
  if (start.starts_with("<?xml") || start.starts_with("<!--"))
    return start.find("<html") != std::string::npos;
  return start.starts_with("<!doctype html") || start.starts_with("<html") || start.starts_with("<table");
}

Document read_html(const File& file) {
  const std::string markup = decode_text(file, file.bytes, declared_encoding(file.bytes));
  Writer writer(file);
  PageRenderer(file, markup, file.extension() == ".xhtml" || markup.starts_with("<?xml"), true, writer)
      .render();
  return writer.finish();
}

bool write_html(const File& file, std::string_view markup, Writer& writer) {
  return PageRenderer(file, markup, true, false, writer).render();
}

}  // namespace longreach::documents
