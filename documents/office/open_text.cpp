#include "documents/office/open_text.h"

#include <algorithm>
#include <utility>

#include "documents/notation.h"
#include "documents/office/unpacker.h"
#include "documents/unicode.h"
#include "documents/web/mathml.h"

namespace longreach::documents {
namespace {

constexpr int kMaxParentStyles = 32;
constexpr std::size_t kMaxAffixBytes = 256;

std::string style_key(std::string_view family, std::string_view name) {
  return std::string(family).append(" ").append(name);
}

std::string_view style_family(const Element& element) {
  if (element.is_any({"p", "h"})) return "paragraph";
  if (element.is_any({"span", "a"})) return "text";
  return element.name == "page" ? "drawing-page" : std::string_view(element.name);
}

}  // namespace

void OpenText::hold(const Element& element) {
  held_ += sizeof(Element) + sizeof(ListCounter);
  for (const auto& attribute : element.attributes) held_ += std::ssize(attribute.second);
  check_memory(file_, held_);
  for (const Element& child : element.children) {
    if (child.name.find("level-style") != std::string::npos) hold(child);
  }
}

bool OpenText::learn(const Element& element) {
  if (element.name == "style") {
    learn_style(element);
  } else if (element.is_any({"list-style", "outline-style"})) {
    ListStyle& levels = list_styles_[std::string(element.name == "list-style" ? element.get("name") : "")];
    levels.clear();
    for (const Element& level : element.children) {
      const auto affix = [&](std::string_view name) {
        return std::string(level.get(name).size() <= kMaxAffixBytes ? level.get(name) : "");
      };
      levels[level.integer("level") - 1] = {
          level.is_any({"list-level-style-bullet", "list-level-style-image"}),
          affix("num-format"),
          affix("num-prefix"),
          affix("num-suffix"),
          level.integer("start-value", 1),
          level.integer("display-levels", 1)};
    }
  } else if (element.is_any({"checkbox", "radio"})) {
    const bool ticked = element.get("current-state") == "checked" || element.flag("current-selected");
    controls_[std::string(element.get("id"))] =
        std::string(check_box(ticked)).append(" ").append(element.get("label"));
  } else if (!element.get("control-implementation").empty()) {
    controls_[std::string(element.get("id"))] = element.get("current-value");
  } else {
    return false;
  }
  hold(element);
  return true;
}

void OpenText::learn_style(const Element& element) {
  Style style{std::string(element.get("parent-style-name"))};
  const Element& text = element["text-properties"];
  if (!text.get("display").empty()) style.hidden = text.get("display") == "none";
  if (element["table-properties"].get("display") == "false" ||
      element["drawing-page-properties"].get("visibility") == "hidden")
    style.hidden = true;
  if (const std::string_view position = text.get("text-position"); !position.empty()) {
    const int rise = position.starts_with("super") ? 1
                     : position.starts_with("sub") ? -1
                                                   : leading_integer(position);
    style.script = rise > 0 ? Script::kSuper : rise < 0 ? Script::kSub : Script::kNormal;
  }
  if (const std::string_view line = text.get("text-line-through-style"); !line.empty())
    style.struck = line != "none";
  if (element.get("list-style-name").data() != nullptr) style.list = element.get("list-style-name");
  styles_[style_key(element.get("family"), element.get("name"))] = std::move(style);
}

template <class Value>
std::optional<Value> OpenText::inherited(const Element& element,
                                         std::optional<Value> Style::*property) const {
  std::string_view name = element.get("style-name");
  for (int step = 0; step < kMaxParentStyles && !name.empty(); ++step) {
    const Style& style = value_at(styles_, style_key(style_family(element), name));
    if (style.*property) return style.*property;
    name = style.parent;
  }
  return std::nullopt;
}

bool OpenText::is_hidden(const Element& element) const {
  return element.get("display") == "none" || element.flag("is-hidden") ||
         inherited(element, &Style::hidden).value_or(false);
}

bool OpenText::is_struck(const Element& element, bool otherwise) const {
  return inherited(element, &Style::struck).value_or(otherwise);
}

void OpenText::add_block(const Element& element, Blocks& out) {
  if (!element || element.is_any({"tracked-changes", "annotation", "forms", "notes"}) ||
      element.name.ends_with("-source") || is_hidden(element))
    return;
  if (element.is_any({"p", "h"})) {
    Block block;
    // A paragraph style leaves the outline by naming no list style.
    if (element.name == "h" && !element.flag("is-list-header") && inherited(element, &Style::list) != "")
      block.marker = next_marker(
          {"", &outline_, std::clamp(element.integer("outline-level", 1), 1, ListCounter::kLevels) - 1},
          element);
    add_paragraph(element, std::move(block), out);
  } else if (element.name == "list") {
    add_list(element, {}, out);
  } else if (element.name == "object") {
    out.add({formula_text(element)});
  } else if (element.name == "table") {
    TableRows table(file_);
    add_row(element, table, out);
    table.end_table(out);
  } else {
    for (const Element& child : element.children) add_block(child, out);
  }
}

void OpenText::add_row(const Element& row, TableRows& table, Blocks& out) {
  if (row.name != "table-row") {
    for (const Element& child : row.children) add_row(child, table, out);
    return;
  }
  std::vector<std::string> texts;
  texts.reserve(row.children.size());
  for (const Element& cell : row.children) texts.push_back(cell.name == "table-cell" ? flatten(cell) : "");
  const bool blank = std::ranges::all_of(texts, is_blank);
  for (int times = blank ? 1 : row.integer("number-rows-repeated", 1); times > 0; --times) {
    for (const Element& cell : row.children) {
      if (!cell.is_any({"table-cell", "covered-table-cell"})) continue;
      const bool covered = cell.name != "table-cell";
      const std::string& text = texts[&cell - row.children.data()];
      for (int i = std::max(cell.integer("number-columns-repeated"), 1); i > 0; --i) {
        if (covered) {
          table.add_covered();
        } else {
          table.add(text, 1, cell.integer("number-rows-spanned", 1));
        }
      }
    }
    table.end_row(out);
    file_.options.poll();
  }
}

std::string OpenText::flatten(const Element& element) {
  Blocks content(file_);
  for (const Element& child : element.children) add_block(child, content);
  return content.flatten();
}

std::string OpenText::next_marker(const List& list, const Element& item) {
  const ListStyle& levels = value_at(list_styles_, list.style);
  if (levels.empty()) return list.counter == &outline_ ? "" : "-";
  const Level& own = value_at(levels, list.level);
  if (!item.get("start-value").empty()) list.counter->restart(list.level, item.integer("start-value"));
  list.counter->next(list.level, own.start);
  if (own.bullet) return "-";
  if (own.format.empty()) return {};
  std::string number;
  for (int at = std::max(list.level + 1 - std::max(own.shown_levels, 1), 0); at <= list.level; ++at) {
    const Level& level = value_at(levels, at);
    if (!level.format.empty())
      number += (number.empty() ? "" : ".") + numeral(list.counter->current(at, level.start), level.format);
  }
  return std::string(trim(own.prefix + number + own.suffix));
}

void OpenText::add_list(const Element& element, List list, Blocks& out) {
  if (!element.get("style-name").empty()) list.style = element.get("style-name");
  list.level = std::min(list.level + 1, ListCounter::kLevels - 1);
  if (list.counter == nullptr) {
    const std::string id(element.get("id"));
    list.counter = value_at(lists_, element.get("continue-list"));
    if (list.counter == nullptr && element.flag("continue-numbering"))
      list.counter = value_at(latest_, list.style);
    if (list.counter == nullptr)
      list.counter = &(counters_[id.empty() ? style_key("style", list.style) : id] = {});
    if (!id.empty() || !latest_.contains(list.style)) hold(element);
    latest_[std::string(list.style)] = list.counter;
    if (!id.empty()) lists_[id] = list.counter;
  }
  for (const Element& item : element.children) {
    bool first = item.name == "list-item";
    for (const Element& child : item.children) {
      if (child.name == "list") {
        add_list(child, list, out);
      } else if (child.is_any({"p", "h"}) && !is_hidden(child)) {
        List own = list;
        const std::string style = inherited(child, &Style::list).value_or("");
        if (own.style.empty())
          own.style = style.empty() && child.name != "h" ? "no style" : std::string_view(style);
        if (!item.get("style-override").empty()) own.style = item.get("style-override");
        add_paragraph(
            child, {.marker = std::exchange(first, false) ? next_marker(own, item) : "", .depth = list.level},
            out);
      }
    }
  }
}

void OpenText::add_paragraph(const Element& element, Block block, Blocks& out) {
  const std::string_view style = element.get("style-name");
  if (element.name == "h") block.heading = std::max(element.integer("outline-level"), 1);
  if (style == "Title" || value_at(styles_, style_key("paragraph", style)).parent == "Title")
    block.heading = style == "Subtitle" ? 0 : 1;
  Runs runs;
  Blocks floating(file_);
  add_inline(element, script_for(false, false, is_struck(element)), runs, floating);
  block.text = runs.take();
  out.add(std::move(block));
  floating.move_to(out);
}

void OpenText::add_inline(const Element& parent, Script script, Runs& runs, Blocks& floating) {
  for (const Element& element : parent.children) {
    if (!element) {
      std::string text = element.text;
      std::ranges::replace(text, '\n', ' ');
      runs.add(text, script);
    } else if (element.is_any({"annotation", "ruby-text", "number", "script", "placeholder"}) ||
               is_hidden(element)) {
      continue;
    } else if (element.is_any({"s", "tab"})) {
      runs.add(" ", script);
    } else if (element.name == "line-break") {
      runs.add("\n");
    } else if (element.name == "note") {
      const std::string mark = "[^" + element["note-citation"].all_text() + ']';
      runs.add(mark);
      notes_.add({mark + ": " + flatten(element["note-body"])});
    } else if (element.name == "control") {
      runs.add(value_at(controls_, element.get("control")));
    } else if (element.name == "fieldmark" && element.get("type").ends_with("FORMCHECKBOX")) {
      runs.add(check_box(std::ranges::any_of(element.children, [](const Element& parameter) {
        return parameter.get("name") == "Checkbox_Checked" && parameter.flag("value");
      })));
    } else if (element.name == "content-control" && element.flag("checkbox")) {
      runs.add(check_box(element.flag("checked")));
    } else if (element["object"]) {
      runs.add(formula_text(element["object"]));
    } else if (element.is_any({"frame", "g"}) || !element.get("anchor-type").empty()) {
      add_block(element, floating);
    } else {
      const Script own = inherited(element, &Style::script).value_or(script);
      const bool struck = is_struck(element, script == Script::kStruck);
      add_inline(element, script_for(own == Script::kSuper, own == Script::kSub, struck), runs, floating);
    }
    check_memory(file_, runs.size());
  }
}

// Other objects, such as charts, give nothing.
std::string OpenText::formula_text(const Element& object) {
  const std::string part = resolve_part("", std::string(object.get("href")) + "/content.xml");
  if (object.get("href").empty() || !package_.has(part)) return {};
  const auto drop = [](const Element&, std::span<const Element>) { return true; };
  if (parse_xml(package_, part, drop).name != "math") return {};
  return linear_math(HtmlTree(file_, package_.read(part), true).root());
}

}  // namespace longreach::documents
