#pragma once

#include <memory>

#include "documents/file.h"

struct UConverter;

namespace longreach::documents {

// UTF-8 with "\n" line ends. Bytes that are not Unicode are taken to be in the options' encoding, else in the one
// that the file declares, else in the one that ICU detects. A label means what it does in a browser. Invalid bytes are replaced, with a warning. Throws
// ReadError for binary data, and where the encoding is uncertain.
std::string decode_text(const File& file, std::string_view bytes, const std::optional<std::string>& declared = {});

// Only converts, with U+FFFD for what is invalid. Nothing, if the encoding is unknown.
std::optional<std::string> to_utf8(std::string_view bytes, const std::string& encoding);

bool is_known_encoding(const std::string& name);

}  // namespace longreach::documents
