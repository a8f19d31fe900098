#pragma once

#include "documents/file.h"

// What is found in mail by its lines alone, before it is parsed.
namespace longreach::documents {

// Removes the first message from a mailbox, and returns it without its "From " line.
std::string_view take_message(std::string_view& mailbox);

bool starts_as_mailbox(std::string_view bytes);
// Whether it starts with a header that has a sender, and a field that only mail programs write.
bool starts_as_message(std::string_view bytes);

// GMime cannot be stopped within a message. This throws ReadError for one that would take it too long.
void check_message_size(const File& file, std::string_view message);

}  // namespace longreach::documents
