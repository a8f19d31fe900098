#include <fmt/core.h>

#include <algorithm>

#include "documents/notation.h"
#include "documents/office/drawing.h"
#include "documents/office/formats.h"
#include "documents/office/word_styles.h"
#include "documents/strings.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

class DocxReader {
 public:
  DocxReader(Package& package, const std::string& part)
      : package_(package),
        file_(package.file()),
        links_(package, part),
        styles_(package, links_),
        notes_(file_) {
    load_notes("footnotes", footnotes_);
    load_notes("endnotes", endnotes_);
  }

  // Paragraphs and rows are written as they end, unless they lie within another.
  void write(const std::string& part, Writer& writer) {
    Blocks out(file_);
    TableRows table(file_);
    parse_xml(package_, part, [&](const Element& element, std::span<const Element> ancestors) {
      if (!element.is_any({"p", "tr", "tbl", "altChunk"})) return false;
      if (std::ranges::any_of(ancestors, [](const Element& outer) { return outer.is_any({"p", "tr"}); }))
        return false;
      if (element.name == "tr") {
        add_row(element, table, out);
      } else {
        if (element.name == "tbl") table.end_table(out);
        if (!is_placeholder(ancestors[ancestors.size() - std::min<std::size_t>(2, ancestors.size())]))
          add_block(element, out);
        notes_.move_to(out);
      }
      out.write(writer);
      return true;
    });
    if (has_objects_) warn_of_objects(file_);
    if (has_chunks_) file_.warn("has imported parts that were left out. Open it in Word, and save it again.");
  }

 private:
  struct Notes {
    Element part;
    ByName<const Element*> unread;
    int count = 0;
  };

  struct Paragraph {
    const Element& properties;
    Runs runs;
    Blocks floating;  // Text boxes and charts, which follow it.
  };

  static bool is_placeholder(const Element& element) {
    return element.name == "sdt" && is_switched_on(element["sdtPr"]["showingPlcHdr"]);
  }

  void load_notes(std::string_view type, Notes& notes) {
    if (const std::string part = links_.by_type(type); !part.empty()) notes.part = parse_xml(package_, part);
    for (const Element& note : notes.part.children) notes.unread.emplace(note.get("id"), &note);
  }

  void add_block(const Element& element, Blocks& out) {
    if (element.name == "p") {
      add_paragraph(element, out);
    } else if (element.name == "tbl") {
      TableRows table(file_);
      for (const Element& child : element.children) add_row(child, table, out);
      table.end_table(out);
    } else if (element.name == "altChunk") {
      has_chunks_ = true;
    } else if (!is_placeholder(element)) {
      for (const Element& child : element.children) add_block(child, out);
    }
  }

  void add_row(const Element& row, TableRows& table, Blocks& out) {
    if (row.name != "tr") {
      for (const Element& child : row.children) add_row(child, table, out);
      return;
    }
    const Element& properties = row["trPr"];
    if (properties["del"] || is_switched_on(properties["hidden"])) return;
    if (const int before = properties["gridBefore"].integer("val"); before > 0) table.add("", before);
    add_cells(row, table);
    table.end_row(out);
  }

  void add_cells(const Element& parent, TableRows& table, bool blank = false) {
    for (const Element& cell : parent.children) {
      if (cell.name != "tc") {
        add_cells(cell, table, blank || is_placeholder(cell));
        continue;
      }
      const int columns = cell["tcPr"]["gridSpan"].integer("val", 1);
      const Element& merge = cell["tcPr"]["vMerge"];
      if (merge && merge.get("val") != "restart") {
        table.add_from_above(columns);
        continue;
      }
      Blocks content(file_);
      if (!blank) add_block(cell, content);
      table.add(content.flatten(), columns);
    }
  }

  void add_paragraph(const Element& element, Blocks& out) {
    Paragraph paragraph{element["pPr"], {}, Blocks(file_)};
    add_inline(element, paragraph);
    // A field whose end is lost, as in a deletion, must not hide all that follows.
    fields_.clear();
    instructions_ = 0;
    const Element& mark = paragraph.properties["rPr"];
    const bool gone = mark["del"] || mark["moveFrom"] ||
                      is_switched_on(styles_.run_property(mark, paragraph.properties, "vanish"));
    if (!gone || paragraph.runs.size() > 0) {
      Block block = styles_.start_paragraph(paragraph.properties);
      block.text = paragraph.runs.take();
      out.add(std::move(block));
    }
    paragraph.floating.move_to(out);
  }

  void add_inline(const Element& parent, Paragraph& paragraph) {
    for (const Element& element : parent.children) {
      if (element.name == "r") {
        add_run(element, paragraph);
      } else if (element.name == "oMath") {
        paragraph.runs.add(equation_text(element));
      } else if (const Element& box = element["sdtPr"]["checkbox"]) {
        paragraph.runs.add(check_box(is_switched_on(box["checked"])));
      } else if (!element.is_any({"pPr", "del", "moveFrom"}) && !is_placeholder(element)) {
        add_inline(element, paragraph);
      }
    }
  }

  void add_run(const Element& run, Paragraph& paragraph) {
    const Element& properties = run["rPr"];
    const auto property = [&](std::string_view name) -> const Element& {
      return styles_.run_property(properties, paragraph.properties, name);
    };
    const bool hidden = is_switched_on(property("vanish"));
    const std::string_view position = property("vertAlign").get("val");
    // A few characters that are raised by 3 points or more read as a superscript too.
    const bool raised = position == "superscript" ||
                        (property("position").integer("val") >= 6 && run["t"].all_text().size() <= 8);
    const Script script =
        script_for(raised, position == "subscript",
                   is_switched_on(property("strike")) || is_switched_on(property("dstrike")));
    Runs& runs = paragraph.runs;
    for (const Element& element : run.children) {
      if (element.name == "fldChar") follow_field(element.get("fldCharType"));
      if (hidden || instructions_ > (element.name == "fldChar" ? 1 : 0)) continue;
      if (element.name == "t") {
        runs.add(in_font(element.all_text(), properties["rFonts"].get("ascii")), script);
      } else if (element.is_any({"tab", "ptab"})) {
        runs.add(" ");
      } else if (element.is_any({"br", "cr"})) {
        runs.add("\n");
      } else if (element.name == "noBreakHyphen") {
        runs.add("-", script);
      } else if (element.name == "sym") {
        const int code = leading_integer(element.get("char"), 0, 16);
        runs.add(symbol_text(element.get("font"), code).value_or(encode_utf8(code)), script);
      } else if (const Element& emoji = element["Choice"]["symEx"]) {
        runs.add(encode_utf8(leading_integer(emoji.get("char"), 0, 16)), script);
      } else if (element.name == "fldChar") {
        runs.add(form_value(element["ffData"]));
      } else if (element.name == "footnoteReference") {
        add_note(footnotes_, element.get("id"), "1", runs);
      } else if (element.name == "endnoteReference") {
        add_note(endnotes_, element.get("id"), "i", runs);
      } else if (element.name == "ruby") {
        add_inline(element["rubyBase"], paragraph);
      } else if (element.name != "rPr") {
        add_floating(element, paragraph.floating);
      }
    }
  }

  // A field is its instruction, which may hold other fields, and then its result.
  void follow_field(std::string_view mark) {
    if (mark == "begin") {
      fields_.push_back(true);
      ++instructions_;
    } else if (!fields_.empty()) {
      instructions_ -= fields_.back() ? 1 : 0;
      fields_.back() = false;
      if (mark == "end") fields_.pop_back();
    }
  }

  static std::string_view form_value(const Element& field) {
    if (const Element& box = field["checkBox"])
      return check_box(is_switched_on(box[box["checked"] ? "checked" : "default"]));
    const Element& list = field["ddList"];
    int chosen = list["result"].integer("val", list["default"].integer("val"));
    for (const Element& entry : list.children) {
      if (entry.name == "listEntry" && chosen-- == 0) return entry.get("val");
    }
    return {};
  }

  static std::string in_font(std::string text, std::string_view font) {
    if (!symbol_text(font, ' ')) return text;
    std::string shown;
    for (std::string_view rest = text; !rest.empty();) {
      const Character c = take_character(rest);
      shown += symbol_text(font, c.code).value_or(std::string(c.bytes));
    }
    return shown;
  }

  void add_floating(const Element& element, Blocks& out) {
    if (element.name == "txbxContent") {
      add_block(element, out);
      return;
    }
    has_objects_ |= element.name == "OLEObject";
    if (element.name == "graphicData") add_graphic(package_, links_, element, out);
    for (const Element& child : element.children) add_floating(child, out);
  }

  void add_note(Notes& notes, std::string_view id, std::string_view style, Runs& runs) {
    const auto found = notes.unread.find(id);
    if (found == notes.unread.end() || in_note_) return;
    const std::string mark = fmt::format("[^{}]", numeral(++notes.count, style));
    runs.add(mark);
    Blocks content(file_);
    in_note_ = true;
    add_block(*notes.unread.extract(found).mapped(), content);
    in_note_ = false;
    notes_.add({mark + ": " + content.flatten()});
  }

  Package& package_;
  const File& file_;
  Relationships links_;
  WordStyles styles_;
  Notes footnotes_;
  Notes endnotes_;
  Blocks notes_;              // They follow the paragraph or table that refers to them.
  std::vector<bool> fields_;  // For each open field, whether it is still at its instruction.
  int instructions_ = 0;      // How many are.
  bool in_note_ = false;
  bool has_chunks_ = false;
  bool has_objects_ = false;
};

}  // namespace

void write_docx(Package& package, const std::string& part, Writer& writer) {
  DocxReader(package, part).write(part, writer);
}

}  // namespace longreach::documents
