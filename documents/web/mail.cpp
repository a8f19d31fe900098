#include "documents/web/mail.h"

#include <fmt/core.h>
#include <gmime/gmime.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <mutex>
#include <utility>

#include "documents/strings.h"
#include "documents/text/encoding.h"
#include "documents/unicode.h"
#include "documents/web/html.h"
#include "documents/web/markup.h"
#include "documents/web/mbox.h"

namespace longreach::documents {
namespace {

constexpr int kDeepestPart = 64;
constexpr std::size_t kNamedInWarning = 5;
constexpr std::size_t kLongestAttachmentName = 255;

struct Unref {
  void operator()(void* object) const { g_object_unref(object); }
};
template <class T>
using Owned = std::unique_ptr<T, Unref>;
using GlibString = std::unique_ptr<char, void (*)(void*)>;

std::string valid_text(const char* text) {
  return text != nullptr ? to_utf8(text, "UTF-8").value_or("") : "";
}

std::string media_type(GMimeObject* part) {
  const GlibString type(g_mime_content_type_get_mime_type(g_mime_object_get_content_type(part)), g_free);
  return lower_ascii(valid_text(type.get()));
}

std::string type_parameter(GMimeObject* part, const char* name) {
  return lower_ascii(valid_text(g_mime_object_get_content_type_parameter(part, name)));
}

std::vector<GMimeObject*> parts_of(GMimeObject* part) {
  std::vector<GMimeObject*> parts;
  auto* multipart = reinterpret_cast<GMimeMultipart*>(part);
  for (int i = 0; GMIME_IS_MULTIPART(part) && i < g_mime_multipart_get_count(multipart); ++i)
    parts.push_back(g_mime_multipart_get_part(multipart, i));
  return parts;
}

// Without its transfer encoding.
std::string content_of(GMimeObject* part) {
  GMimeDataWrapper* content = GMIME_IS_PART(part) ? g_mime_part_get_content(GMIME_PART(part)) : nullptr;
  if (content == nullptr) return {};
  const Owned<GMimeStream> stream(g_mime_stream_mem_new());
  g_mime_data_wrapper_write_to_stream(content, stream.get());
  const GByteArray* bytes = g_mime_stream_mem_get_byte_array(GMIME_STREAM_MEM(stream.get()));
  return {bytes->data, bytes->data + bytes->len};
}

std::string file_name_of(GMimeObject* part) {
  return GMIME_IS_PART(part) ? valid_text(g_mime_part_get_filename(GMIME_PART(part))) : "";
}

bool is_attached(GMimeObject* part) {
  GMimeContentDisposition* disposition = g_mime_object_get_content_disposition(part);
  return disposition != nullptr && g_mime_content_disposition_is_attachment(disposition);
}

std::string first_charset(GMimeObject* part) {
  for (int depth = 0; part != nullptr && depth < kDeepestPart; ++depth) {
    const std::vector<GMimeObject*> parts = parts_of(part);
    if (parts.empty()) return type_parameter(part, "charset");
    part = parts[0];
  }
  return {};
}

// Bytes that a header does not encode, though it should, are taken to be in the body's charset.
std::string header_value(GMimeMessage* message, const char* name) {
  GMimeHeader* header =
      g_mime_header_list_get_header(g_mime_object_get_header_list(GMIME_OBJECT(message)), name);
  const char* raw = header != nullptr ? g_mime_header_get_raw_value(header) : nullptr;
  if (raw == nullptr) return {};
  const auto converted = is_utf8(raw) ? std::nullopt : to_utf8(raw, first_charset(message->mime_part));
  const GlibString unfolded(g_mime_utils_header_unfold(converted ? converted->c_str() : raw), g_free);
  return valid_text(GlibString(g_mime_utils_header_decode_text(nullptr, unfolded.get()), g_free).get());
}

// Undoes a mailbox's ">From ", and joins the lines that format=flowed has wrapped.
std::string unwrap_body(std::string_view text, bool in_mailbox, bool flowed, bool delete_space) {
  std::string out;
  std::optional<std::size_t> open_quote;  // The depth of quoting of a line that goes on.
  while (!text.empty()) {
    std::string_view line = take_line(text);
    if (in_mailbox && line.starts_with(">From ")) line.remove_prefix(1);
    const std::size_t quote = std::min(line.find_first_not_of('>'), line.size());
    const bool soft = flowed && line.size() > quote + 1 && line.ends_with(' ') && line != "-- ";
    if (open_quote && open_quote != quote) out += '\n';
    if (open_quote == quote || (flowed && quote == 0))
      line.remove_prefix(quote + line.substr(quote).starts_with(' '));
    out += line.substr(0, line.size() - (soft && delete_space));
    if (!soft) out += '\n';
    open_quote = soft ? std::optional(quote) : std::nullopt;
  }
  return out;
}

// GMime starts GPGME, which would leave the whole process ignoring SIGPIPE.
void start_gmime() {
  struct sigaction before {};
  sigaction(SIGPIPE, nullptr, &before);
  g_mime_init();
  sigaction(SIGPIPE, &before, nullptr);
}

class MailReader {
 public:
  explicit MailReader(const File& file) : file_(file), body_options_(file.options), writer_(file) {
    static std::once_flag started;
    std::call_once(started, start_gmime);
    // A mailbox has thousands of bodies.
    body_options_.note = [](std::string_view) {};
    body_options_.warn = [this](std::string_view warning) {
      if (!std::exchange(warned_, true)) file_.options.warn(warning);
    };
  }

  std::vector<Document> read() {
    std::string_view rest = file_.bytes;
    if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
    rest.remove_prefix(std::min(rest.find_first_not_of("\r\n"), rest.size()));
    if (!starts_as_mailbox(rest)) read_message(std::exchange(rest, {}));
    while (!rest.empty()) {
      writer_.locate(1, ++number_);
      try {
        read_message(take_message(rest));
      } catch (const TooMuchText&) {
        throw;
      } catch (const ReadError& error) {
        if (number_ == 1 && rest.empty()) throw;
        leave_out(fmt::format("message {}", number_), error.what());
      }
    }
    if (unread_count_ > 0) {
      const std::size_t more = unread_count_ - std::min(unread_count_, kNamedInWarning);
      file_.warn(fmt::format("has parts that were not read: {}{}. {}", unread_,
                             more > 0 ? fmt::format(" and {} more", more) : "", first_cause_));
    }
    documents_.insert(documents_.begin(), writer_.finish());
    return std::move(documents_);
  }

 private:
  void leave_out(std::string_view name, std::string_view cause) {
    if (unread_count_++ == 0) first_cause_ = cause.substr(0, cause.find('\n'));
    if (unread_count_ <= kNamedInWarning) unread_ += (unread_.empty() ? "" : ", ") + printable_line(name);
  }

  void read_message(std::string_view bytes) {
    check_message_size(file_, bytes);
    // GMime only reads the array, and does not own it.
    GByteArray array{reinterpret_cast<guint8*>(const_cast<char*>(bytes.data())),
                     static_cast<guint>(bytes.size())};
    const Owned<GMimeStream> stream(g_mime_stream_mem_new_with_byte_array(&array));
    g_mime_stream_mem_set_owner(GMIME_STREAM_MEM(stream.get()), false);
    const Owned<GMimeParser> parser(g_mime_parser_new_with_stream(stream.get()));
    const Owned<GMimeMessage> message(g_mime_parser_construct_message(parser.get(), nullptr));
    if (!message)
      file_.refuse("does not start with a mail header. If it is plain text, rename it to end in .txt.");
    write_message(message.get(), 0);
  }

  void write_field(std::string_view name, std::string_view value) {
    if (is_blank(value)) return;
    writer_.text(fmt::format("{}: {}", name, value));
    writer_.line_break();
  }

  void write_message(GMimeMessage* message, int depth) {
    writer_.paragraph();
    const bool saved_page = is_among(file_.extension(), " .mht .mhtml ");
    for (const char* name : {"From", "To", "Cc", "Bcc", "Date", "Subject"}) {
      if (!saved_page || name == std::string_view("Subject")) write_field(name, header_value(message, name));
    }
    if (message->mime_part != nullptr) write_part(message->mime_part, depth + 1);
  }

  // Each of these returns whether it found anything.
  bool write_part(GMimeObject* part, int depth, std::string_view css = {}) {
    file_.options.poll();
    if (depth > kDeepestPart)
      file_.refuse(
          fmt::format("nests its parts more than {} deep. Save the one that matters.", kDeepestPart));
    const std::string type = media_type(part);
    if (is_among(type,
                 " application/pgp-signature application/pkcs7-signature application/x-pkcs7-signature "))
      return false;
    if (is_among(type, " multipart/encrypted application/pkcs7-mime application/x-pkcs7-mime ")) {
      leave_out("an encrypted or sealed body", "Open it in a mail program, and save its text.");
    } else if (GMIME_IS_MESSAGE_PART(part)) {
      GMimeMessage* inner = g_mime_message_part_get_message(GMIME_MESSAGE_PART(part));
      if (inner == nullptr) return false;
      writer_.paragraph();
      writer_.text("Forwarded message:");
      write_message(inner, depth);
    } else if (GMIME_IS_MULTIPART(part)) {
      return write_multipart(part, type, depth + 1);
    } else if (is_among(type, " text/plain text/html message/delivery-status ") && !is_attached(part) &&
               file_name_of(part).empty()) {
      return write_body(part, type == "text/html", css);
    } else {
      read_attachment(part, type);
    }
    return true;
  }

  bool write_multipart(GMimeObject* part, const std::string& type, int depth) {
    std::vector<GMimeObject*> parts = parts_of(part);
    if (parts.empty()) {
      // Its boundary never comes, so all of it is before the first part.
      const std::string text = valid_text(g_mime_multipart_get_prologue(GMIME_MULTIPART(part)));
      if (!is_blank(text)) leave_out("a damaged body", "Save the message again.");
      return false;
    }
    if (type == "multipart/alternative") {
      // The last is the richest. HTML keeps its tables, and the plain text is often only a pointer to it.
      std::ranges::reverse(parts);
      std::stable_partition(parts.begin(), parts.end(), [](GMimeObject* one) {
        return GMIME_IS_MULTIPART(one) || is_among(media_type(one), " text/html text/plain ");
      });
      return std::ranges::any_of(parts, [&](GMimeObject* one) { return write_part(one, depth); });
    }
    const bool related = type == "multipart/related";
    std::string css;
    for (GMimeObject* one : parts) {
      if (related && media_type(one) == "text/css") css += valid_text(content_of(one).c_str()) + '\n';
    }
    bool found = false;
    for (GMimeObject* one : parts) {
      if (related && is_resource(one)) continue;
      found |= write_part(one, depth, std::exchange(css, {}));
    }
    return found;
  }

  // A picture, font or style of a page.
  static bool is_resource(GMimeObject* part) {
    const std::string type = media_type(part);
    if (!GMIME_IS_PART(part) || type == "text/html" || type == "text/plain" || is_attached(part))
      return false;
    return type.starts_with("image/") || file_name_of(part).empty();
  }

  bool write_body(GMimeObject* part, bool html, std::string_view css) {
    const std::string bytes = content_of(part);
    std::optional<std::string> charset = type_parameter(part, "charset");
    if (charset->empty()) charset = html ? declared_encoding(bytes) : std::nullopt;
    std::string text =
        decode_text({file_.name, bytes, body_options_, file_.usage, file_.depth}, bytes, charset);
    if (html)
      return write_html(file_, css.empty() ? text : fmt::format("{}<style>{}</style>", text, css), writer_);
    if (is_blank(text)) return false;
    text = unwrap_body(text, number_ > 0, type_parameter(part, "format") == "flowed",
                       type_parameter(part, "delsp") == "yes");
    writer_.paragraph();
    writer_.verbatim(text);
    return true;
  }

  void read_attachment(GMimeObject* part, const std::string& type) {
    std::string name = file_name_of(part);
    if (name.empty() || name.size() > kLongestAttachmentName) name = "attachment";
    if (name.find('.') == std::string::npos && is_among(type, " text/csv text/html "))
      name += '.' + type.substr(5);
    writer_.paragraph();
    write_field("Attachment", name);
    std::string bytes = content_of(part);
    // The mark outweighs any charset that the file itself declares.
    if (type.starts_with("text/") && type != "text/rtf" && !file_.options.encoding && !is_utf8(bytes)) {
      const std::string charset = type_parameter(part, "charset");
      const auto text =
          is_among(charset, " us-ascii utf-8 ") || charset.empty() ? std::nullopt : to_utf8(bytes, charset);
      if (text) bytes = "\xEF\xBB\xBF" + *text;
    }
    const std::string path = number_ > 0 ? fmt::format("{}/{}", number_, name) : name;
    try {
      for (Document& document : read_inner_file(file_, file_.name + '/' + path, bytes))
        documents_.push_back(std::move(document));
    } catch (const TooMuchText&) {
      throw;
    } catch (const ReadError& error) {
      leave_out(path, error.what());
    }
  }

  const File& file_;
  ReadOptions body_options_;
  Writer writer_;
  std::vector<Document> documents_;  // Of attachments.
  std::int64_t number_ = 0;          // Of the message in its mailbox.
  bool warned_ = false;
  std::string unread_;  // The first few names.
  std::size_t unread_count_ = 0;
  std::string first_cause_;
};

}  // namespace

bool is_mail(const File& file) {
  const std::string extension = file.extension();
  if (is_among(extension, " .eml .mbox .mht .mhtml ")) return true;
  // A Maildir's names end in the host's name and ":2,FLAGS".
  if (!extension.empty() && extension.find(":2,") == std::string::npos) return false;
  std::string_view head = file.bytes.substr(0, 64 << 10);
  return starts_as_message(starts_as_mailbox(head) ? take_message(head) : head);
}

std::vector<Document> read_mail(const File& file) { return MailReader(file).read(); }

}  // namespace longreach::documents
