#pragma once

#include "documents/office/blocks.h"
#include "documents/office/xml.h"

// What docx and pptx share.
namespace longreach::documents {

// An equation on one line, such as "1/2" or "x^2".
std::string equation_text(const Element& equation);

// Adds a chart's saved values as a table, or the words of a SmartArt diagram as a list. Other graphics add
// nothing.
void add_graphic(Package& package, const Relationships& links, const Element& graphic_data, Blocks& out);

}  // namespace longreach::documents
