#pragma once

#include "documents/web/tree.h"

namespace longreach::documents {

// A MathML element on one line, such as "(a+b)/2" or "x^2".
std::string linear_math(const HtmlNode& node);

// In parentheses, unless it is one number, word or character.
std::string grouped(std::string_view term);

}  // namespace longreach::documents
