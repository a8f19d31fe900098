#pragma once

#include "documents/web/tree.h"

namespace longreach::documents {

// A MathML element on one line, such as "(a+b)/2" or "x^2".
std::string linear_math(const HtmlNode& node);

}  // namespace longreach::documents
