#include "documents/office/word_styles.h"

#include <algorithm>

#include "documents/unicode.h"

namespace longreach::documents {
namespace {

constexpr int kMaxStyleChain = 32;
constexpr std::size_t kMaxMarkerPattern = 256;

std::string_view word_numeral_style(std::string_view format) {
  constexpr std::pair<std::string_view, std::string_view> kStyles[] = {
      {"lowerLetter", "a"},       {"upperLetter", "A"},           {"lowerRoman", "i"},
      {"upperRoman", "I"},        {"decimalZero", "01"},          {"chineseCounting", "一"},
      {"japaneseCounting", "一"}, {"taiwaneseCounting", "一"},    {"ideographDigital", "一"},
      {"chineseLegal", "壹"},     {"ideographTraditional", "甲"}, {"decimalEnclosedCircle", "①"}};
  for (const auto& [name, style] : kStyles) {
    if (format.starts_with(name)) return style;
  }
  return "1";
}

const Element& at_level(const Element& parent, std::string_view name, int level) {
  for (const Element& child : parent.children) {
    if (child.name == name && child.integer("ilvl") == level) return child;
  }
  return parent["no such level"];
}

}  // namespace

WordStyles::WordStyles(Package& package, const Relationships& links) {
  if (const std::string part = links.by_type("styles"); !part.empty())
    styles_part_ = parse_xml(package, part);
  if (const std::string part = links.by_type("numbering"); !part.empty())
    numbering_part_ = parse_xml(package, part);
  for (const Element& style : styles_part_.children) {
    if (!style.get("styleId").empty()) styles_.emplace(style.get("styleId"), &style);
  }
  for (const Element& element : numbering_part_.children) {
    if (element.name == "num") lists_.emplace(element.get("numId"), &element);
    if (element.name == "abstractNum") definitions_.emplace(element.get("abstractNumId"), &element);
  }
}

const Element& WordStyles::inherited(std::string_view style,
                                     const std::function<const Element&(const Element&)>& pick) const {
  static const Element kNone;
  for (int step = 0; step < kMaxStyleChain; ++step) {
    const Element* const found = value_at(styles_, style);
    if (found == nullptr) break;
    if (const Element& property = pick(*found)) return property;
    style = (*found)["basedOn"].get("val");
  }
  return kNone;
}

const Element& WordStyles::run_property(const Element& run, const Element& paragraph,
                                        std::string_view name) const {
  const auto pick = [&](const Element& style) -> const Element& { return style["rPr"][name]; };
  if (const Element& own = run[name]) return own;
  if (const Element& styled = inherited(run["rStyle"].get("val"), pick)) return styled;
  return inherited(paragraph["pStyle"].get("val"), pick);
}

Block WordStyles::start_paragraph(const Element& properties) {
  const std::string_view style = properties["pStyle"].get("val");
  const auto property = [&](std::string_view name) -> const Element& {
    const auto within = [&](const Element& all) -> const Element& {
      return all[name] ? all[name] : all["numPr"][name];
    };
    if (const Element& own = within(properties)) return own;
    return inherited(style, [&](const Element& found) -> const Element& { return within(found["pPr"]); });
  };

  Block block;
  const Element* const definition_of_style = value_at(styles_, style);
  const std::string name =
      lower_ascii(definition_of_style ? (*definition_of_style)["name"].get("val") : style);
  const int named_level =
      name.starts_with("heading") ? leading_integer(trim(name.substr(7))) : name == "title";
  const int outline = property("outlineLvl").integer("val", 9);
  block.heading = outline < 9 ? outline + 1 : named_level;

  if (const Element* const list = value_at(lists_, property("numId").get("val"))) {
    int level = property("ilvl").integer("val");
    for (const Element& candidate : definition(*list).children) {
      if (!properties["numPr"]["ilvl"] && !style.empty() && candidate["pStyle"].get("val") == style)
        level = candidate.integer("ilvl");
    }
    block.depth = std::clamp(level, 0, ListCounter::kLevels - 1);
    block.marker = next_marker(*list, block.depth);
  }
  return block;
}

const Element& WordStyles::definition(const Element& list) const {
  const auto of = [&](const Element& one) { return value_at(definitions_, one["abstractNumId"].get("val")); };
  const Element* const own = of(list);
  if (own == nullptr) return list["abstractNumId"];  // It has no levels.
  const Element* const style = value_at(styles_, (*own)["numStyleLink"].get("val"));
  const Element* const linked = style ? value_at(lists_, style->find("numId").get("val")) : nullptr;
  return linked && of(*linked) ? *of(*linked) : *own;
}

std::string WordStyles::next_marker(const Element& list, int level) {
  const Element& shared = definition(list);
  const auto format = [&](int at) -> const Element& {
    const Element& own = at_level(list, "lvlOverride", at)["lvl"];
    return own ? own : at_level(shared, "lvl", at);
  };
  const auto start = [&](int at) {
    return at_level(list, "lvlOverride", at)["startOverride"].integer("val",
                                                                      format(at)["start"].integer("val"));
  };
  ListCounter& counter = counters_[&shared];
  if (started_.emplace(&list, level).second && at_level(list, "lvlOverride", level)["startOverride"])
    counter.restart(level, start(level));
  for (int above = 0; above < level; ++above)
    counter.restart(above, counter.current(above, start(above)) + 1);
  counter.next(level, start(level));
  if (format(level).find("numFmt").get("val") == "bullet") return "-";

  const std::string_view pattern = format(level)["lvlText"].get("val");
  std::string marker;
  for (std::size_t i = 0; i < pattern.size() && pattern.size() <= kMaxMarkerPattern; ++i) {
    if (pattern[i] != '%' || i + 1 == pattern.size() || pattern[i + 1] < '1' || pattern[i + 1] > '9') {
      marker += pattern[i];
      continue;
    }
    const int at = pattern[++i] - '1';
    const std::string_view kind = format(at).find("numFmt").get("val");
    if (kind == "none") continue;
    marker += numeral(counter.current(at, start(at)),
                      is_switched_on(format(level)["isLgl"]) ? "1" : word_numeral_style(kind));
  }
  return std::string(trim(marker));
}

}  // namespace longreach::documents
