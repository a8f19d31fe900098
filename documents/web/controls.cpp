#include "documents/web/controls.h"

#include <fmt/core.h>

#include <algorithm>

#include "documents/notation.h"
#include "documents/strings.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

std::string field(std::string_view value) {
  return is_blank(value) ? "___" : fmt::format("[{}]", trim(value));
}

std::string input_text(const HtmlNode& input) {
  const std::string type = lower_ascii(attribute(input, "type").value_or(""));
  const std::string_view value = attribute(input, "value").value_or("");
  if (type == "hidden") return {};
  if (type == "checkbox" || type == "radio")
    return std::string(check_box(attribute(input, "checked").has_value()));
  if (type == "image") return std::string(attribute(input, "alt").value_or(""));
  if (is_among(type, " button reset submit ")) return std::string(value);
  return field(type == "password" && !value.empty() ? "***" : value);
}

void find_options(const HtmlNode& node, std::vector<const HtmlNode*>& options) {
  for (const HtmlNode* child : children(node)) {
    if (tag_of(*child) == GUMBO_TAG_OPTION) options.push_back(child);
    if (tag_of(*child) == GUMBO_TAG_OPTGROUP) find_options(*child, options);
  }
}

std::string select_text(const HtmlNode& select) {
  std::vector<const HtmlNode*> options;
  find_options(select, options);
  const bool multiple = attribute(select, "multiple").has_value();
  std::vector<const HtmlNode*> chosen;
  for (const HtmlNode* option : options) {
    if (!attribute(*option, "selected")) continue;
    if (!multiple) chosen.clear();
    chosen.push_back(option);
  }
  const auto enabled =
      std::ranges::find_if(options, [](const auto* option) { return !attribute(*option, "disabled"); });
  if (chosen.empty() && !multiple && integer_attribute(select, "size").value_or(1) <= 1 &&
      enabled != options.end())
    chosen.push_back(*enabled);
  std::string labels;
  for (const HtmlNode* option : chosen) {
    const std::string_view label = attribute(*option, "label").value_or("");
    if (!labels.empty()) labels += ", ";
    labels += trim(label.empty() ? text_content(*option) : std::string(label));
  }
  return field(labels);
}

}  // namespace

std::string control_text(const HtmlNode& element) {
  if (tag_of(element) == GUMBO_TAG_INPUT) return input_text(element);
  if (tag_of(element) == GUMBO_TAG_SELECT) return select_text(element);
  if (tag_of(element) == GUMBO_TAG_TEXTAREA) return field(text_content(element));
  const auto value = attribute(element, "value");
  return value ? fmt::format("[{} of {}]", *value, attribute(element, "max").value_or("1")) : "";
}

}  // namespace longreach::documents
