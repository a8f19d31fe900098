#include <fmt/core.h>

#include "documents/office/blocks.h"
#include "documents/office/formats.h"
#include "documents/office/number_format.h"
#include "documents/office/sheet.h"
#include "documents/office/unpacker.h"
#include "documents/office/xml.h"
#include "documents/strings.h"

namespace longreach::documents {
namespace {

// A character that XML cannot hold is written as "_x000D_".
std::string unescape_cell_text(std::string_view text) {
  std::string plain;
  for (std::size_t at = text.find("_x"); at != std::string_view::npos; at = text.find("_x")) {
    const bool escape = at + 6 < text.size() && text[at + 6] == '_' &&
                        text.substr(at + 2, 5).find_first_not_of("0123456789ABCDEFabcdef") == 4;
    const int code = escape ? leading_integer(text.substr(at + 2, 4), 0, 16) : 0;
    plain.append(text.substr(0, at)).append(!escape ? "_x" : code < ' ' ? " " : encode_utf8(code));
    text.remove_prefix(at + (escape ? 7 : 2));
  }
  return plain.append(text);
}

std::string rich_cell_text(const Element& item) {
  Runs runs;
  runs.add(item["t"].all_text());
  for (const Element& run : item.children) {
    if (run.name != "r") continue;
    const std::string_view position = run["rPr"]["vertAlign"].get("val");
    runs.add(run["t"].all_text(), script_for(position == "superscript", position == "subscript",
                                             is_switched_on(run["rPr"]["strike"])));
  }
  return unescape_cell_text(runs.take());
}

struct CellPlace {
  std::int64_t row = 0;
  std::int64_t column = -1;
};

// Such as "AB12".
CellPlace parse_cell_place(std::string_view name) {
  CellPlace place;
  for (; !name.empty() && name[0] >= 'A' && name[0] <= 'Z' && place.column < Sheet::kColumns;
       name.remove_prefix(1))
    place.column = (place.column + 1) * 26 + name[0] - 'A';
  place.row = leading_integer(name);
  return place;
}

class XlsxReader {
 public:
  XlsxReader(Package& package, const std::string& part)
      : package_(package),
        links_(package, part),
        workbook_(parse_xml(package, part)),
        from_1904_(workbook_["workbookPr"].flag("date1904")),
        sheet_(package.file()) {
    if (const std::string strings = links_.by_type("sharedStrings"); !strings.empty()) load_strings(strings);
    if (const std::string styles = links_.by_type("styles"); !styles.empty()) load_formats(styles);
  }

  void write(Writer& writer) {
    int number = 0;
    int hidden = 0;
    for (const Element& entry : workbook_["sheets"].children) {
      if (entry.name != "sheet") continue;
      ++number;
      if (entry.get("state") == "hidden" || entry.get("state") == "veryHidden") {
        ++hidden;
        continue;
      }
      load_sheet(links_.by_id(entry.get(":id")));
      sheet_.write(unescape_cell_text(entry.get("name")), number, writer);
    }
    warn_of_hidden(package_.file(), hidden, "sheet");
    warn_of_uncalculated(package_.file(), uncalculated_);
  }

 private:
  void load_strings(const std::string& part) {
    parse_xml(package_, part, [&](const Element& element, std::span<const Element>) {
      if (element.name != "si") return false;
      strings_ += rich_cell_text(element);
      string_starts_.push_back(strings_.size());
      check_memory(package_.file(), strings_.size() + string_starts_.size() * sizeof(std::size_t));
      return true;
    });
  }

  void load_formats(const std::string& part) {
    std::map<int, std::string> codes;
    std::vector<int> ids;
    std::vector<bool> struck_fonts(1);
    std::int64_t bytes = 0;
    parse_xml(package_, part, [&](const Element& element, std::span<const Element> ancestors) {
      const std::string& parent = ancestors.back().name;
      if (parent == "numFmts") codes[element.integer("numFmtId")] = element.get("formatCode");
      if (element.name == "strike" && ancestors.size() > 1 && ancestors[1].name == "fonts")
        struck_fonts.back() = is_switched_on(element);
      if (parent == "fonts") struck_fonts.push_back(false);
      if (parent == "cellXfs") {
        ids.push_back(element.integer("numFmtId"));
        const auto font = static_cast<std::size_t>(element.integer("fontId"));
        struck_.push_back(font < struck_fonts.size() && struck_fonts[font]);
      }
      check_memory(package_.file(),
                   bytes += sizeof(NumberFormat::Token) * (1 + element.get("formatCode").size()));
      return true;
    });
    for (const int id : ids) {
      const std::string_view code = codes.contains(id) ? codes[id] : built_in_format(id);
      styles_.push_back(
          &formats_.try_emplace(code.empty() || code == "General" ? 0 : id, code).first->second);
    }
  }

  void load_sheet(const std::string& part) {
    CellPlace next{1, 0};
    parse_xml(package_, part, [&](const Element& element, std::span<const Element> ancestors) {
      const Element& parent = ancestors.back();
      if (element.name == "c" && parent.name == "row") {
        const CellPlace own = parse_cell_place(element.get("r"));
        next = own.column >= 0 && own.row > 0
                   ? own
                   : CellPlace{parent.integer("r", static_cast<int>(next.row)), next.column};
        add_cell(element, next);
        ++next.column;
      } else if (element.name == "row") {
        next = {element.integer("r", static_cast<int>(next.row)) + 1, 0};
      } else if (element.name == "mergeCell") {
        const std::string_view range = element.get("ref");
        const CellPlace first = parse_cell_place(range);
        const CellPlace last = parse_cell_place(range.substr(range.find(':') + 1));
        sheet_.merge(first.row, first.column, last.row, last.column);
      }
      return ancestors.size() <= 3;  // A cell keeps what it holds.
    });
  }

  void add_cell(const Element& cell, CellPlace place) {
    const std::string_view type = cell.get("t");
    std::string value = cell["v"].all_text();
    const auto style = static_cast<std::size_t>(cell.integer("s"));
    const auto add = [&](std::string_view text, bool is_number = false) {
      sheet_.add(place.row, place.column, style < struck_.size() && struck_[style] ? struck_cell(text) : text,
                 is_number);
    };
    if (type == "inlineStr") return add(rich_cell_text(cell["is"]));
    // XlsxWriter saves 0 for every formula, and asks for them to be calculated on loading.
    if (value == "0" && cell["f"] && workbook_["calcPr"].flag("fullCalcOnLoad")) value.clear();
    if (value.empty()) {
      if (!cell["f"] || (type == "str" && cell["v"])) return;
      ++uncalculated_;
      return add(uncalculated_formula(cell["f"].all_text()), true);
    }
    if (type == "s") return add(shared_string(leading_integer(value, -1)));
    if (type == "b") return add(value == "0" || value == "false" ? "FALSE" : "TRUE", true);
    if (type == "str" || type == "e") return add(unescape_cell_text(value));
    const NumberFormat& format = style < styles_.size() ? *styles_[style] : formats_.at(0);
    if (type == "d" && &format != &formats_.at(0)) {
      if (const auto serial = serial_date(value, from_1904_)) value = fmt::format("{}", *serial);
    }
    add(format.show(value, from_1904_), true);
  }

  std::string_view shared_string(int index) const {
    if (index < 0 || index + 1 >= std::ssize(string_starts_))
      package_.refuse_damaged("a cell's text is missing");
    return std::string_view(strings_).substr(string_starts_[index],
                                             string_starts_[index + 1] - string_starts_[index]);
  }

  Package& package_;
  Relationships links_;
  Element workbook_;
  bool from_1904_;
  Sheet sheet_;
  std::string strings_;
  std::vector<std::size_t> string_starts_{0};
  std::map<int, NumberFormat> formats_{{0, NumberFormat("General")}};
  std::vector<const NumberFormat*> styles_;
  std::vector<bool> struck_;  // By style.
  std::int64_t uncalculated_ = 0;
};

}  // namespace

void write_xlsx(Package& package, const std::string& part, Writer& writer) {
  XlsxReader(package, part).write(writer);
}

}  // namespace longreach::documents
