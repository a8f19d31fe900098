#include "documents/web/mbox.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "documents/strings.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

constexpr std::int64_t kMostMessageBytes = 1 << 30;
constexpr std::int64_t kMostHeaderBytes = 256 << 10;
constexpr std::int64_t kMostHeaderFields = 1000;
// GMime parses all of a header's addresses again for each such field, and recurses into groups.
constexpr std::int64_t kMostAddressFields = 100;
constexpr std::int64_t kMostAddressColons = 1000;
// In all parts of a message. A saved page has about four for each of its pictures.
constexpr std::int64_t kMostFields = 50'000;
constexpr std::int64_t kMostBoundaries = 20'000;

// In lower case. Empty if the text does not start with a field.
std::string field_name(std::string_view text) {
  const auto end = std::ranges::find_if(text, [](char c) { return c <= ' ' || c == ':'; });
  return end != text.end() && *end == ':' ? lower_ascii({text.begin(), end}) : "";
}

bool is_continuation(std::string_view line) { return line.starts_with(' ') || line.starts_with('\t'); }
bool ends_header(std::string_view line) { return line.empty() || line == "\r"; }

}  // namespace

// Not every program escapes a "From " in a body, so a time of day and a header must follow.
bool starts_as_mailbox(std::string_view bytes) {
  if (!bytes.starts_with("From ")) return false;
  const std::string_view line = take_line(bytes);
  return (line.find(':') != std::string_view::npos || trim(line).size() <= 6) && !field_name(bytes).empty();
}

std::string_view take_message(std::string_view& mailbox) {
  if (starts_as_mailbox(mailbox)) take_line(mailbox);
  const std::string_view start = mailbox;
  while (!mailbox.empty() && !starts_as_mailbox(mailbox)) take_line(mailbox);
  return start.substr(0, start.size() - mailbox.size());
}

bool starts_as_message(std::string_view bytes) {
  bool sender = false;
  bool mailed = false;
  while (!bytes.empty()) {
    const std::string_view line = take_line(bytes);
    const std::string name = field_name(line);
    if (name.empty() && !is_continuation(line)) break;
    sender |= name == "from";
    mailed |= is_among(name, " message-id mime-version received ");
  }
  return sender && mailed;
}

void check_message_size(const File& file, std::string_view message) {
  // A part is held decoded, and then converted.
  if (const std::int64_t most = std::min(kMostMessageBytes, file.options.max_memory_bytes / 3);
      std::ssize(message) > most)
    file.refuse(
        fmt::format("has a message of over {} MiB. Save its attachments, and give those.", most >> 20));
  struct Header {
    std::int64_t bytes = 0, fields = 0, address_fields = 0, colons = 0;
    bool in_address = false, encloses = false;
  };
  Header header;
  bool in_header = true;
  std::int64_t fields = 0;
  std::int64_t boundaries = 0;
  std::vector<std::string> declared;  // The starts of the boundaries.
  bool digest = false;
  for (std::int64_t number = 0; !message.empty(); ++number) {
    if (number % 4096 == 0) file.options.poll();
    const std::string_view line = take_line(message);
    const auto starts_part = [&](const std::string& start) { return line.substr(2).starts_with(start); };
    if (line.starts_with("--") && std::ranges::any_of(declared, starts_part)) {
      ++boundaries;
      header = Header{.encloses = digest};
      in_header = true;
    } else if (in_header && ends_header(line)) {
      in_header = std::exchange(header, Header()).encloses;
    } else if (in_header) {
      const std::string lowered = lower_ascii(line);
      if (!is_continuation(line)) {
        header.in_address = is_among(trim(std::string_view(lowered).substr(0, line.find(':'))),
                                     " bcc cc from reply-to sender to ");
        header.address_fields += header.in_address;
        ++header.fields;
        ++fields;
      }
      header.bytes += std::ssize(line);
      header.colons += header.in_address ? std::ranges::count(line, ':') : 0;
      header.encloses |= lowered.find("message/") != std::string::npos;
      digest |= lowered.find("multipart/digest") != std::string::npos;
      if (const std::size_t key = lowered.find("boundary"); key != std::string::npos) {
        const std::string_view value =
            line.substr(std::min(line.find_first_not_of("=\" ", key + 8), line.size()));
        declared.emplace_back(value.starts_with('*') || declared.size() >= 64
                                  ? ""
                                  : value.substr(0, value.find_first_of("\"\\;( \t\r\n")));
      }
      if (header.bytes > kMostHeaderBytes || header.fields > kMostHeaderFields ||
          header.address_fields > kMostAddressFields || header.colons > kMostAddressColons)
        file.refuse("has a mail header that is far too long. If it is not mail, rename it to end in .txt.");
    }
    if (fields > kMostFields || boundaries > kMostBoundaries)
      file.refuse("has a message of too many parts. Save those that matter, and give them.");
  }
}

}  // namespace longreach::documents
