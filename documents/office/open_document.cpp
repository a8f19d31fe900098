#include <algorithm>

#include "documents/office/formats.h"
#include "documents/office/number_format.h"
#include "documents/office/open_text.h"
#include "documents/office/sheet.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

using Ancestors = std::span<const Element>;

// Writes each paragraph, sheet or slide of content.xml as it ends.
class OpenDocumentReader {
 public:
  OpenDocumentReader(Package& package, Writer& writer)
      : package_(package),
        file_(package.file()),
        writer_(writer),
        text_(package),
        table_(file_),
        sheet_(file_) {}

  void write() {
    if (package_.has("META-INF/manifest.xml") &&
        parse_xml(package_, "META-INF/manifest.xml").find("encryption-data"))
      file_.refuse("is encrypted. Open it with its password, and save a copy without one.");
    if (package_.has("styles.xml")) {
      parse_xml(package_, "styles.xml", [&](const Element& element, Ancestors ancestors) {
        if (ancestors.back().name == "styles") text_.learn(element);
        return ancestors.size() <= 2;
      });
    }
    parse_xml(package_, "content.xml",
              [&](const Element& element, Ancestors ancestors) { return take(element, ancestors); });
    warn_of_hidden(file_, hidden_sheets_, "sheet");
    warn_of_hidden(file_, hidden_slides_, "slide");
    warn_of_uncalculated(file_, uncalculated_);
  }

 private:
  bool take(const Element& element, Ancestors ancestors) {
    if (ancestors.back().is_any({"automatic-styles", "form"})) return text_.learn(element);
    if (ancestors.size() < 3 || ancestors[1].name != "body") return false;
    const Ancestors within = ancestors.subspan(3);
    if (ancestors[2].name == "text") return take_text(element, within);
    if (ancestors[2].name == "spreadsheet") return take_sheet(element, within);
    if (within.empty() && element.name == "page") write_slide(element);
    return within.empty();
  }

  static bool holds_rows(const Element& element) {
    return element.is_any({"table", "table-header-rows", "table-rows", "table-row-group"});
  }

  bool take_text(const Element& element, Ancestors within) {
    const auto streams = [&](const Element& outer) {
      return (outer.name == "section" || holds_rows(outer)) && !text_.is_hidden(outer);
    };
    if (!std::ranges::all_of(within, streams)) return false;
    Blocks out(file_);
    if (element.name == "table-row") {
      text_.add_row(element, table_, out);
    } else if (within.empty() || !holds_rows(within.back())) {
      table_.end_table(out);
      text_.add_block(element, out);
      text_.notes().move_to(out);
    }
    out.write(writer_);
    return true;
  }

  bool take_sheet(const Element& element, Ancestors within) {
    if (!std::ranges::all_of(within, holds_rows)) return false;
    if (element.name == "table-row" && !within.empty() && !text_.is_hidden(within[0])) add_sheet_row(element);
    if (element.name == "table") {
      hidden_sheets_ += text_.is_hidden(element) ? 1 : 0;
      sheet_.write(element.get("name"), ++page_, writer_);
      row_ = 1;
    }
    return true;
  }

  // A cell holds its value as it is shown. Empty rows and cells are repeated to the end of the sheet.
  void add_sheet_row(const Element& row) {
    const int rows = std::max(row.integer("number-rows-repeated"), 1);
    std::int64_t column = 0;
    for (const Element& cell : row.children) {
      if (!cell) continue;
      const int columns = std::max(cell.integer("number-columns-repeated"), 1);
      const std::string text = cell.name == "table-cell" ? cell_text(cell) : "";
      const bool is_number = !cell.get("value-type").empty() && cell.get("value-type") != "string";
      for (int down = is_blank(text) ? rows : 0; down < rows; ++down) {
        for (int across = 0; across < columns; ++across)
          sheet_.add(row_ + down, column + across, text, is_number);
      }
      sheet_.merge(row_, column, row_ + cell.integer("number-rows-spanned", 1) - 1,
                   column + cell.integer("number-columns-spanned", 1) - 1);
      column += columns;
    }
    row_ += rows;
  }

  std::string shown_text(const Element& cell) {
    std::string text = text_.flatten(cell);
    // Some formats show a loss only by its colour.
    if (cell.get("value").starts_with('-') && !shows_sign(text) &&
        text.find_first_of("123456789") != std::string::npos)
      text.insert(0, "-");
    return text_.is_struck(cell) ? struck_cell(text) : text;
  }

  std::string cell_text(const Element& cell) {
    if (cell["p"]) return shown_text(cell);
    for (const char* const name : {"string-value", "date-value", "time-value", "boolean-value", "value"}) {
      if (cell.get(name).data() != nullptr) return std::string(cell.get(name));
    }
    const std::string_view formula = cell.get("formula");
    if (formula.empty() || !cell.get("value-type").empty()) return {};
    ++uncalculated_;
    return uncalculated_formula(formula.substr(formula.find('=') + 1));
  }

  void write_slide(const Element& slide) {
    writer_.locate(1, ++page_);
    if (text_.is_hidden(slide)) {
      ++hidden_slides_;
      return;
    }
    Blocks titles(file_);
    Blocks body(file_);
    for (const Element& shape : slide.children) {
      const std::string_view role = shape.get("class");
      if (role == "page-number" || role == "date-time" || role == "footer" || role == "header") continue;
      body.add({});
      if (role == "title") {
        titles.add({.text = text_.flatten(shape), .heading = 1});
      } else {
        text_.add_block(shape, body);
      }
    }
    for (const Element& shape : slide["notes"].children) {
      const std::string notes = shape.get("class") == "notes" ? text_.flatten(shape) : "";
      if (!notes.empty()) body.add({"Notes: " + notes});
    }
    titles.write(writer_);
    body.write(writer_);
  }

  Package& package_;
  const File& file_;
  Writer& writer_;
  OpenText text_;
  TableRows table_;
  Sheet sheet_;
  int page_ = 0;
  std::int64_t row_ = 1;
  int hidden_sheets_ = 0;
  int hidden_slides_ = 0;
  std::int64_t uncalculated_ = 0;
};

}  // namespace

void write_open_document(Package& package, Writer& writer) { OpenDocumentReader(package, writer).write(); }

}  // namespace longreach::documents
