#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "documents/office/drawing.h"
#include "documents/office/formats.h"
#include "documents/strings.h"

namespace longreach::documents {
namespace {

const Element& shape_properties(const Element& shape) {
  const auto found =
      std::ranges::find_if(shape.children, [](const Element& child) { return child.name.starts_with("nv"); });
  return found != shape.children.end() ? *found : shape["nvSpPr"];
}

const Element& placeholder_of(const Element& shape) { return shape_properties(shape)["nvPr"]["ph"]; }

bool is_title_shape(const Element& shape) {
  const std::string_view type = placeholder_of(shape).get("type");
  return type == "title" || type == "ctrTitle";
}

// `scheme` is such as "arabicPeriod" or "alphaLcParenR".
std::string slide_number_marker(std::string_view scheme, int number) {
  constexpr std::pair<std::string_view, std::string_view> kStyles[] = {{"alphaLc", "a"},   {"alphaUc", "A"},
                                                                       {"romanLc", "i"},   {"romanUc", "I"},
                                                                       {"circleNum", "①"}, {"ea1", "一"}};
  const auto* found =
      std::ranges::find_if(kStyles, [&](const auto& style) { return scheme.starts_with(style.first); });
  const std::string text = numeral(number, found != std::end(kStyles) ? found->second : "1");
  if (scheme.ends_with("ParenBoth")) return '(' + text + ')';
  return text + (scheme.ends_with("ParenR") ? ")" : scheme.ends_with("Plain") ? "" : ".");
}

std::string slide_paragraph_text(const Element& paragraph) {
  Runs runs;
  for (const Element& run : paragraph.children) {
    const int baseline = run["rPr"].integer("baseline");
    if (run.name == "br") {
      runs.add("\n");
    } else if (const Element& equation = run.find("oMath")) {
      runs.add(equation_text(equation));
    } else {
      runs.add(run["t"].all_text(), script_for(baseline > 0, baseline < 0,
                                               is_among(run["rPr"].get("strike"), " sngStrike dblStrike ")));
    }
  }
  return runs.take();
}

void add_slide_text(const Element& body, bool bulleted, Blocks& out) {
  ListCounter counter;
  std::array<std::pair<std::string_view, int>, ListCounter::kLevels> schemes;
  for (const Element& paragraph : body.children) {
    if (paragraph.name != "p") continue;
    const Element& properties = paragraph["pPr"];
    Block block{.text = slide_paragraph_text(paragraph),
                .depth = std::clamp(properties.integer("lvl"), 0, ListCounter::kLevels - 1)};
    if (block.text.empty()) continue;
    const Element& numbering = properties["buAutoNum"];
    const std::pair scheme{numbering.get("type"), numbering.integer("startAt", 1)};
    if (std::exchange(schemes[block.depth], scheme) != scheme) counter.restart(block.depth, scheme.second);
    const int number = counter.next(block.depth, scheme.second);
    if (numbering) {
      block.marker = slide_number_marker(scheme.first, number);
    } else if (properties["buChar"] || properties["buBlip"] || (bulleted && !properties["buNone"])) {
      block.marker = "-";
    }
    out.add(std::move(block));
  }
}

std::string slide_text_line(const File& file, const Element& body) {
  Blocks content(file);
  add_slide_text(body, false, content);
  return content.flatten();
}

void add_slide_table(const File& file, const Element& element, Blocks& out) {
  TableRows table(file);
  for (const Element& row : element.children) {
    if (row.name != "tr") continue;
    for (const Element& cell : row.children) {
      if (cell.flag("hMerge") || cell.flag("vMerge")) {
        table.add_covered();
      } else if (cell.name == "tc") {
        table.add(slide_text_line(file, cell["txBody"]), 1, cell.integer("rowSpan", 1));
      }
    }
    table.end_row(out);
  }
  table.end_table(out);
}

void add_shapes(Package& package, const Relationships& links, const Element& group, Blocks& titles,
                Blocks& out) {
  for (const Element& shape : group.children) {
    const Element& placeholder = placeholder_of(shape);
    const std::string_view type = placeholder.get("type");
    if (shape_properties(shape)["cNvPr"].flag("hidden") || type == "sldNum" || type == "dt" || type == "ftr")
      continue;
    if (is_title_shape(shape)) {
      titles.add({.text = slide_text_line(package.file(), shape["txBody"]), .heading = 1});
    } else if (shape.name == "sp") {
      add_slide_text(shape["txBody"], placeholder && type != "subTitle", out);
      out.add({});
    } else if (const Element& graphic = shape["graphic"]["graphicData"]) {
      add_slide_table(package.file(), graphic["tbl"], out);
      add_graphic(package, links, graphic, out);
    } else {
      add_shapes(package, links, shape, titles, out);
    }
  }
}

}  // namespace

void write_pptx(Package& package, const std::string& part, Writer& writer) {
  const File& file = package.file();
  const Relationships slides(package, part);
  const Element presentation = parse_xml(package, part);
  int number = 0;
  int hidden = 0;
  bool has_objects = false;
  for (const Element& entry : presentation["sldIdLst"].children) {
    if (entry.name != "sldId") continue;
    writer.locate(1, ++number);
    const std::string name = slides.by_id(entry.get(":id"));
    const Element slide = parse_xml(package, name);
    if (!slide.get("show").empty() && !slide.flag("show")) {
      ++hidden;
      continue;
    }
    if (slide.find("oleObj")) has_objects = true;
    const Relationships links(package, name);
    Blocks titles(file);
    Blocks body(file);
    body.add({});
    add_shapes(package, links, slide["cSld"]["spTree"], titles, body);
    if (const std::string notes_part = links.by_type("notesSlide"); !notes_part.empty()) {
      const Element notes = parse_xml(package, notes_part);
      for (const Element& shape : notes["cSld"]["spTree"].children) {
        const std::string text =
            placeholder_of(shape).get("type") == "body" ? slide_text_line(file, shape["txBody"]) : "";
        if (!text.empty()) body.add({"Notes: " + text});
      }
    }
    titles.write(writer);
    body.write(writer);
  }
  warn_of_hidden(file, hidden, "slide");
  if (has_objects) warn_of_objects(file);
}

}  // namespace longreach::documents
