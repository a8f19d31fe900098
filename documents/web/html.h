#pragma once

#include "documents/writer.h"

namespace longreach::documents {

// By its extension. A file without one, a pipe, a .doc or an .xls goes by how it begins.
bool is_html(const File& file);

Document read_html(const File& file);

// Adds what a browser would show of UTF-8 markup that is part of the file. It locates nothing, and
// leaves out the title. As in XHTML, any tag may close itself. Returns whether there was any text.
bool write_html(const File& file, std::string_view markup, Writer& writer);

}  // namespace longreach::documents
