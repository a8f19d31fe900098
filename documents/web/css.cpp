#include "documents/web/css.h"

#include <algorithm>

#include "documents/strings.h"
#include "documents/unicode.h"
#include "documents/web/markup.h"

namespace longreach::documents {
namespace {

// These bound the time for an element, and the memory. Rules past them are ignored.
constexpr std::size_t kMostRulesPerKey = 256;
constexpr std::int64_t kMostRules = 50'000;
constexpr std::size_t kLongestSelector = 256;
constexpr std::size_t kLongestValue = 64;
// A step matches one compound with one element.
constexpr std::int64_t kStepAllowance = 20'000'000;
constexpr std::int64_t kStepsPerByte = 50;
constexpr std::int64_t kInlineSpecificity = std::int64_t{1} << 40;

std::string without_comments(std::string_view css) {
  std::string out;
  char quote = 0;
  for (std::size_t i = 0; i < css.size(); ++i) {
    const auto at = [&](std::string_view word) { return quote == 0 && css.substr(i).starts_with(word); };
    if (at("/*")) {
      i = std::min(css.find("*/", i + 2), css.size()) + 1;
    } else if (at("<!--") || at("-->") || at("]]>")) {
      i += css[i] == '<' ? 3 : 2;
    } else if (at("<![cDATA[")) {
      i += 8;
    } else if (css[i] == '\\') {
      out += css.substr(i++, 2);
    } else {
      if (quote == 0 && (css[i] == '"' || css[i] == '\'')) {
        quote = css[i];
      } else if (css[i] == quote || css[i] == '\n') {
        quote = 0;
      }
      out += css[i];
    }
  }
  return out;
}

// Removes the text up to the first of `ends` that is outside strings and brackets, and returns it. That one
// stays.
std::string_view take_balanced(std::string_view& css, std::string_view ends) {
  std::size_t i = 0;
  for (std::int64_t depth = 0, quote = 0; i < css.size(); ++i) {
    const char c = css[i];
    if (c == '\\') {
      ++i;
    } else if (quote != 0) {
      if (c == quote || c == '\n') quote = 0;
    } else if (depth == 0 && ends.find(c) != std::string_view::npos) {
      break;
    } else if (c == '"' || c == '\'') {
      quote = static_cast<unsigned char>(c);
    } else if (c == '(' || c == '[' || c == '{') {
      ++depth;
    } else if (depth > 0 && (c == ')' || c == ']' || c == '}')) {
      --depth;
    }
  }
  const std::string_view taken = css.substr(0, i);
  css.remove_prefix(taken.size());
  return taken;
}

std::string_view take_item(std::string_view& css, std::string_view end) {
  const std::string_view item = take_balanced(css, end);
  css.remove_prefix(css.empty() ? 0 : 1);
  return trim(item);
}

std::string take_identifier(std::string_view& css) {
  std::string name;
  for (; !css.empty() && std::string_view(" \t\n\f\r.#:[(>+~*").find(css[0]) == std::string_view::npos;
       css.remove_prefix(1)) {
    if (css[0] == '\\' && css.size() > 1) css.remove_prefix(1);
    name += css[0];
  }
  return name;
}

bool suits_wide_screen(std::string_view media) {
  const std::string query = lower_ascii(media);
  const auto has = [&](std::string_view word) { return query.find(word) != std::string::npos; };
  if (has("max-") || has("<") || has("prefers-") || has("portrait") || has("amzn-")) return has("not ");
  return !(has("print") || has("speech")) || has("screen") || has("not ");
}

std::vector<std::string> selector_parts(const HtmlNode& element) {
  std::vector<std::string> parts{tag_name(element)};
  if (const auto id = attribute(element, "id")) parts.push_back('#' + std::string(*id));
  for (std::string_view names = attribute(element, "class").value_or(""); !names.empty();) {
    const std::string_view name = names.substr(0, names.find_first_of(kHtmlSpace));
    if (!name.empty()) parts.push_back('.' + std::string(name));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
  }
  std::ranges::sort(parts);
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  return parts;
}

bool has_part(const HtmlNode& element, std::string_view part) {
  if (part[0] == '#') return attribute(element, "id") == part.substr(1);
  if (part[0] != '.') return tag_name(element) == part;
  part.remove_prefix(1);
  const std::string_view names = attribute(element, "class").value_or("");
  const auto ends_word = [&](std::size_t at) {
    return at >= names.size() || static_cast<unsigned char>(names[at]) <= ' ';
  };
  for (std::size_t at = 0; (at = names.find(part, at)) != std::string_view::npos; ++at) {
    if (ends_word(at - 1) && ends_word(at + part.size())) return true;
  }
  return false;
}

}  // namespace

StyleSheet::StyleSheet(const File& file, const HtmlNode& root, std::int64_t markup_bytes)
    : file_(file), steps_left_(kStepAllowance + kStepsPerByte * markup_bytes) {
  collect(root);
}

std::vector<StyleSheet::Declaration> StyleSheet::parse_declarations(std::string_view block) {
  static const std::unordered_map<std::string, std::string CssStyle::*> kProperties{
      {"display", &CssStyle::display},
      {"visibility", &CssStyle::visibility},
      {"vertical-align", &CssStyle::vertical_align},
      {"position", &CssStyle::position},
      {"float", &CssStyle::floats},
      {"top", &CssStyle::top},
      {"font-size", &CssStyle::font_size},
      {"white-space", &CssStyle::white_space},
      {"text-decoration", &CssStyle::text_decoration},
      {"text-decoration-line", &CssStyle::text_decoration},
      {"list-style", &CssStyle::list_style},
      {"list-style-type", &CssStyle::list_style}};
  std::vector<Declaration> declarations;
  while (!block.empty()) {
    std::string_view rest = take_item(block, ";");
    const auto known = kProperties.find(lower_ascii(take_item(rest, ":")));
    if (known == kProperties.end()) continue;
    const std::string_view value = take_item(rest, "!").substr(0, kLongestValue);
    const Declaration next{known->second, lower_ascii(value), !rest.empty()};
    std::erase_if(declarations, [&](const Declaration& earlier) {
      return earlier.property == next.property && earlier.important == next.important;
    });
    declarations.push_back(next);
  }
  return declarations;
}

void StyleSheet::collect(const HtmlNode& node) {
  if (node.type != GUMBO_NODE_ELEMENT) return;
  if (tag_of(node) != GUMBO_TAG_STYLE) {
    for (const HtmlNode* child : children(node)) collect(*child);
  } else if (suits_wide_screen(attribute(node, "media").value_or(""))) {
    parse_sheet(without_comments(text_content(node)));
  }
}

void StyleSheet::parse_sheet(std::string_view css) {
  for (std::int64_t step = 0; !css.empty(); ++step) {
    if (step % 1024 == 0) file_.options.poll();
    std::string_view prelude = trim(take_balanced(css, "{};"));
    const bool opens = css.starts_with('{');
    css.remove_prefix(css.empty() ? 0 : 1);
    // The rules in a group that applies are read as if they stood outside it.
    if (!opens || prelude.starts_with("@layer") || prelude.starts_with("@supports") ||
        (prelude.starts_with("@media") && suits_wide_screen(prelude)))
      continue;
    const std::string_view block = take_item(css, "}");
    if (prelude.starts_with('@')) continue;
    const std::vector<Declaration> declarations = parse_declarations(block);
    while (!declarations.empty() && !prelude.empty()) add_rule(take_item(prelude, ","), declarations);
  }
}

void StyleSheet::add_rule(std::string_view selector, std::vector<Declaration> declarations) {
  if (selector.size() > kLongestSelector || count_ >= kMostRules) return;
  Rule rule{.selector = {{}}};
  bool exact = true;
  while (!selector.empty()) {
    const std::string_view combinator = selector.substr(0, selector.find_first_not_of(" \t\n\f\r>+~"));
    selector.remove_prefix(combinator.size());
    if (combinator.find_first_of("+~") != std::string_view::npos) {
      exact = false;
      rule.selector.back().parts.clear();
    } else if (!combinator.empty()) {
      rule.selector.push_back({.child = combinator.find('>') != std::string_view::npos});
    } else if (const char first = selector[0]; first == '[' || first == '(') {
      selector.remove_prefix(1);
      take_item(selector, first == '[' ? "]" : ")");
      exact = false;
      rule.specificity += first == '[' ? 1 << 10 : 0;
    } else if (first == '*') {
      selector.remove_prefix(1);
    } else if (first == '.' || first == '#' || first == ':') {
      selector.remove_prefix(1);
      const std::string name = take_identifier(selector);
      if (name.empty()) return;
      if (first == ':' && is_among(name, " active after before focus focus-within hover target ")) return;
      if (first != ':') rule.selector.back().parts.push_back(first + name);
      exact = exact && first != ':';
      rule.specificity += first == '#' ? 1 << 20 : 1 << 10;
    } else {
      rule.selector.back().parts.push_back(lower_ascii(take_identifier(selector)));
      ++rule.specificity;
    }
  }
  const std::vector<std::string>& parts = rule.selector.back().parts;
  std::erase_if(declarations, [&](Declaration& declaration) {
    if (exact) return false;
    if (declaration.property != &CssStyle::display || declaration.value == "none")
      return declaration.value != "visible";
    declaration.value = "revert";
    return false;
  });
  if (declarations.empty() || (parts.empty() && !exact)) return;
  std::vector<Rule>& rules = rules_[parts.empty() ? "*" : parts.back()];
  rule.declarations = std::move(declarations);
  rule.order = count_++;
  if (rules.size() < kMostRulesPerKey) rules.push_back(std::move(rule));
}

// Each run of compounds that ">" joins is matched at the nearest ancestor that it fits.
bool StyleSheet::matches(const Rule& rule, const HtmlNode& element) const {
  const HtmlNode* start = &element;
  for (std::size_t left = rule.selector.size(); left > 0;) {
    const HtmlNode* node = start;
    std::size_t i = left;
    bool fits = true;
    do {
      if (!is_element(*node)) return false;
      if (--steps_left_ < 0) file_.refuse("has styles that take too long to match. Save it as plain text.");
      if (steps_left_ % 4096 == 0) file_.options.poll();
      fits = std::ranges::all_of(rule.selector[--i].parts,
                                 [&](const auto& part) { return has_part(*node, part); });
      node = node->parent;
    } while (fits && rule.selector[i].child);
    if (!fits && start == &element) return false;
    start = fits ? node : start->parent;
    if (fits) left = i;
  }
  return true;
}

CssStyle StyleSheet::style_of(const HtmlNode& element) const {
  CssStyle style;
  if (const auto hidden = attribute(element, "hidden"); hidden && lower_ascii(*hidden) != "until-found")
    style.display = "none";
  std::vector<const Rule*> matched;
  if (!rules_.empty()) {
    std::vector<std::string> keys = selector_parts(element);
    keys.emplace_back("*");
    for (const std::string& key : keys) {
      const auto found = rules_.find(key);
      if (found == rules_.end()) continue;
      for (const Rule& rule : found->second) {
        if (matches(rule, element)) matched.push_back(&rule);
      }
    }
  }
  Rule own{.specificity = kInlineSpecificity};
  if (const auto text = attribute(element, "style")) {
    own.declarations = parse_declarations(without_comments(*text));
    matched.push_back(&own);
  }
  std::ranges::sort(matched, {}, [](const Rule* rule) { return std::pair(rule->specificity, rule->order); });
  for (const bool important : {false, true}) {
    for (const Rule* rule : matched) {
      for (const Declaration& declaration : rule->declarations) {
        if (declaration.important == important) style.*declaration.property = declaration.value;
      }
    }
  }
  return style;
}

}  // namespace longreach::documents
