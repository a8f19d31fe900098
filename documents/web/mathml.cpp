#include "documents/web/mathml.h"

#include <algorithm>

#include "documents/notation.h"
#include "documents/strings.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

// Terms that would run together, as 2 and 1/2 or x^2 and y do, get a space between them.
std::string join_terms(std::span<const std::string> terms, std::string_view separator = "") {
  const auto is_word = [](char c) {
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '(';
  };
  std::string line;
  std::string_view last;
  for (const std::string& term : terms) {
    if (&term != terms.data()) line += separator;
    if (term.empty()) continue;
    if (separator.empty() && !last.empty() && is_word(term[0])) {
      const bool scripted = last.size() > 1 && last.find_first_of("/^_") != std::string_view::npos;
      const bool name = last.size() > 1 && is_word(last.back()) && !is_digit(last.back()) && term[0] != '(';
      if (scripted || name || (is_word(last.back()) && last.back() != '(' && is_digit(term[0]))) line += ' ';
    }
    line += last = term;
  }
  return line;
}

std::string math_token(const HtmlNode& node) {
  const std::string text = text_content(node);
  // U+2061 to U+2064 are the invisible operators.
  if (text == "\u2064") return "+";
  if (text == "\u2061" || text == "\u2062" || text == "\u2063") return "";
  return tag_of(node) == GUMBO_TAG_MTEXT ? ' ' + text + ' ' : std::string(trim(text));
}

}  // namespace

std::string linear_math(const HtmlNode& node) {
  if (!is_element(node)) return is_text(node) ? std::string(trim(node.v.text.text)) : "";
  const std::string name = tag_name(node);
  if (is_among(name, " annotation annotation-xml mphantom ")) return {};
  if (is_among(name, " mi mn mo ms mtext ")) return math_token(node);
  if (name == "mspace") return " ";
  std::vector<std::string> terms;
  std::size_t prescripts = 0;
  for (const HtmlNode* child : children(node)) {
    if (is_element(*child) && tag_name(*child) == "mprescripts") {
      prescripts = terms.size();
    } else if (is_element(*child) || child->type == GUMBO_NODE_TEXT) {
      terms.push_back(linear_math(*child));
    }
  }
  const auto term = [&](std::size_t i) { return i < terms.size() ? grouped(terms[i]) : ""; };
  const auto script = [&](char mark, std::size_t i) { return term(i).empty() ? "" : mark + term(i); };
  if (name == "mfrac") {
    const std::string_view bar = attribute(node, "linethickness").value_or("1");
    const bool binomial = bar.starts_with('0') && bar.find_first_of("123456789") == std::string_view::npos;
    return term(0) + (binomial ? " choose " : "/") + term(1);
  }
  if (name == "msup" || name == "mover") return term(0) + script('^', 1);
  if (name == "msub" || name == "munder") return term(0) + script('_', 1);
  if (name == "msubsup" || name == "munderover") return term(0) + script('_', 1) + script('^', 2);
  if (name == "msqrt") return "sqrt(" + join_terms(terms) + ')';
  if (name == "mroot") return term(0) + "^(1/" + term(1) + ')';
  if (name == "mtable") return '[' + join_terms(terms, "; ") + ']';
  if (name == "mtr" || name == "mlabeledtr") return join_terms(terms, ", ");
  if (name == "maction" || name == "semantics") return terms.empty() ? "" : terms[0];
  if (name == "mfenced") {
    return std::string(attribute(node, "open").value_or("(")) +
           join_terms(terms, attribute(node, "separators") == "" ? "" : ", ") +
           std::string(attribute(node, "close").value_or(")"));
  }
  if (name == "mmultiscripts") {
    std::string before;
    std::string after;
    for (std::size_t i = 1; i < terms.size(); ++i)
      (prescripts > 0 && i >= prescripts ? before : after) += script(i % 2 == 1 ? '_' : '^', i);
    return before + (before.empty() ? "" : " ") + term(0) + after;
  }
  return join_terms(terms);
}

}  // namespace longreach::documents
