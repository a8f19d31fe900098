#pragma once

#include "documents/file.h"

// What must be known of a page, or changed in it, before it is parsed.
namespace longreach::documents {

inline constexpr std::string_view kHtmlSpace = " \t\n\f\r";

// The label in a meta element, or else in an XML declaration.
std::optional<std::string> declared_encoding(std::string_view bytes);

// The same page, on the same lines, without what gumbo misreads or aborts on. A dialog becomes an hgroup with
// the attribute `dialog`. With `xml`, any tag may close itself. Throws ReadError for a tag with too many
// attributes.
std::string prepare_markup(const File& file, std::string_view markup, bool xml);

}  // namespace longreach::documents
