#include "documents/office/drawing.h"

#include <algorithm>
#include <locale>

#include "documents/notation.h"
#include "documents/office/number_format.h"

namespace longreach::documents {
namespace {

std::string operand_text(const Element& element) { return grouped(equation_text(element)); }

std::string drawn_text(const Element& element) {
  if (element.is_any({"t", "v"})) return element.all_text();
  std::string text;
  for (const Element& child : element.children) text += drawn_text(child);
  return element.name == "p" ? text + ' ' : text;
}

std::map<int, std::string> chart_points(const Element& data) {
  const Element& cache = data.find("numCache") ? data.find("numCache") : data.find("numLit");
  const NumberFormat format(cache["formatCode"].all_text());
  const Element& list = cache              ? cache
                        : data.find("lvl") ? data.find("lvl")
                        : data["strLit"]   ? data["strLit"]
                                           : data.find("strCache");
  std::map<int, std::string> points;
  for (const Element& point : list.children) {
    if (point.name == "pt")
      points[point.integer("idx")] = cache ? format.show(drawn_text(point), false) : drawn_text(point);
  }
  return points;
}

void add_chart(const File& file, const Element& chart, Blocks& out) {
  out.add({drawn_text(chart["title"])});
  for (const Element& plot : chart["plotArea"].children) {
    TableRows table(file);
    std::map<int, std::string> categories;
    std::vector<std::map<int, std::string>> columns;
    const auto end_table = [&] {
      if (columns.empty()) return;
      table.end_row(out);
      for (const auto& [index, category] : categories) {
        table.add(category);
        for (const auto& column : columns) table.add(value_at(column, index));
        table.end_row(out);
      }
      table.end_table(out);
      columns.clear();
    };
    for (const Element& series : plot.children) {
      if (series.name != "ser") continue;
      auto values = chart_points(series[series["val"] ? "val" : "yVal"]);
      auto own = chart_points(series[series["cat"] ? "cat" : "xVal"]);
      for (const auto& point : values) own.emplace(point.first, std::to_string(point.first + 1));
      if (own != categories) end_table();
      categories = std::move(own);
      if (columns.empty()) table.add("Chart");
      table.add(drawn_text(series["tx"]));
      columns.push_back(std::move(values));
    }
    end_table();
  }
}

}  // namespace

std::string equation_text(const Element& equation) {
  const auto script = [&](const char* sign, std::string_view name) {
    const std::string text = operand_text(equation[name]);
    return text.empty() ? text : sign + text;
  };
  const auto setting = [&](std::string_view name, std::string_view otherwise) {
    const Element& found = equation[equation.name + "Pr"][name];
    return std::string(found ? found.get("val") : otherwise);
  };
  if (equation.name == "t") return equation.all_text();
  if (equation.name == "del") return {};
  if (equation.name == "f")
    return ' ' + operand_text(equation["num"]) + '/' + operand_text(equation["den"]) + ' ';
  if (equation.is_any({"sSup", "sSub", "sSubSup"}))
    return equation_text(equation["e"]) + script("_", "sub") + script("^", "sup");
  if (equation.name == "sPre")
    return script("_", "sub") + script("^", "sup") + ' ' + equation_text(equation["e"]);
  if (equation.name == "rad") return script("^", "deg") + "√" + operand_text(equation["e"]);
  if (equation.name == "nary")
    return setting("chr", "∫") + script("_", "sub") + script("^", "sup") + ' ' + equation_text(equation["e"]);
  std::string text;
  bool after_script = false;
  for (const Element& child : equation.children) {
    if (child.is_any({"e", "mr", "lim"}) && !text.empty()) text += equation.name == "func" ? " " : ", ";
    const std::string term = equation_text(child);
    if (term.empty()) continue;
    // x^2 and y are not x^2y.
    if (after_script && !text.ends_with(' ') && std::isalnum(term[0], std::locale::classic())) text += ' ';
    after_script = child.is_any({"sSup", "sSub", "sSubSup", "rad"});
    text += term;
  }
  return equation.name == "d" ? setting("begChr", "(") + text + setting("endChr", ")") : text;
}

void add_graphic(Package& package, const Relationships& links, const Element& graphic_data, Blocks& out) {
  if (const std::string part = links.by_id(graphic_data["chart"].get(":id")); package.has(part))
    add_chart(package.file(), parse_xml(package, part)["chart"], out);
  if (const std::string part = links.by_id(graphic_data["relIds"].get("dm")); package.has(part)) {
    const Element diagram = parse_xml(package, part);
    for (const Element& point : diagram["ptLst"].children) {
      std::string text;
      for (const Element& paragraph : point["t"].children) text += drawn_text(paragraph);
      if (!text.empty()) out.add({.text = text, .marker = "-"});
    }
  }
}

}  // namespace longreach::documents
