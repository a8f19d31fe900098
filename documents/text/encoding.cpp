#include "documents/text/encoding.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "documents/unicode.h"

namespace longreach::documents {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr std::string_view kReplacement = "\uFFFD";
constexpr std::size_t kSampleBytes = 64 << 10;
constexpr std::size_t kConvertedBytes = 1 << 20;  // Between polls.
// Where invalid bytes are rarer than one in so many, they are strays, and no reason to refuse a text.
constexpr std::int64_t kBytesPerStray = 200;
constexpr std::size_t kLongestEscape = 256;

// The controls that logs and old documents hold, such as ESC and form feed, do not count.
bool is_binary_byte(unsigned char c) { return c < '\a' || (c > '\r' && c < ' ' && c != 0x1A && c != 0x1B); }

// Such controls are 9% of random bytes. A run of zeros counts as one byte.
void refuse_controls(std::string_view name, std::string_view text) {
  std::string sample(text.substr(0, kSampleBytes));
  sample.erase(std::unique(sample.begin(), sample.end(), [](char a, char b) { return a == 0 && b == 0; }),
               sample.end());
  const std::size_t odd = std::ranges::count_if(sample, is_binary_byte);
  if (odd > 2 && odd > sample.size() / 20) {
    throw ReadError(
        fmt::format("{} is binary data, not text.\nIf it is UTF-16 without a byte-order mark, give "
                    "--encoding UTF-16LE or UTF-16BE.",
                    printable_line(name)));
  }
}

// Of a terminal's escape sequence at the start: a colour, a movement, a title or a link. It is 0 if there is
// none, and npos if the text ends within one.
std::size_t escape_length(std::string_view text) {
  const std::string_view head = text.substr(0, kLongestEscape);
  std::size_t end = std::string_view::npos;
  if (head.starts_with("\x1B[")) {
    end = head.find_first_not_of("0123456789;:?<=>", 2);
    if (end < head.size() && (head[end] < '@' || head[end] > '~')) return 0;
  } else if (head.starts_with("\x1B]")) {
    end = head.find_first_of("\a\x1B\n", 2);
    if (end < head.size() && head[end] == '\n') return 0;
    if (end < head.size() && head[end] == '\x1B') {
      ++end;
      if (end < head.size() && head[end] != '\\') return 0;
    }
  } else if (head.starts_with("\x1B(B")) {
    end = 2;
  } else if (!std::string_view("\x1B(").starts_with(head)) {
    return 0;
  }
  if (end < head.size()) return end + 1;
  return head.size() < kLongestEscape ? std::string_view::npos : 0;
}

// Byte-order marks start later lines too when files were joined, and DOS ends a file with Ctrl-Z.
void clean_text(std::string& text) {
  if (text.ends_with('\x1A')) text.pop_back();
  std::size_t kept = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const char c = rest.front();
    if (const std::size_t escape = c == '\x1B' ? escape_length(rest) : 0; escape > 0) {
      rest.remove_prefix(std::min(escape, rest.size()));
    } else if ((kept == 0 || text[kept - 1] == '\n') && rest.starts_with(kUtf8Mark)) {
      rest.remove_prefix(kUtf8Mark.size());
    } else {
      // CR CR LF is what CRLF becomes when Windows writes it in text mode.
      rest.remove_prefix(c != '\r' ? 1 : rest.starts_with("\r\r\n") ? 3 : rest.starts_with("\r\n") ? 2 : 1);
      text[kept++] = c == '\r' ? '\n' : c;
    }
  }
  text.resize(kept);
}

// Returns the number of runs.
std::int64_t replace_zeros(std::string& text) {
  std::int64_t runs = 0;
  std::string mended;
  std::string_view rest = text;
  for (std::size_t zero = 0; (zero = rest.find('\0')) != std::string_view::npos; ++runs) {
    mended.append(rest.substr(0, zero)).append(kReplacement);
    rest.remove_prefix(std::min(rest.find_first_not_of('\0', zero), rest.size()));
  }
  if (runs > 0) text = std::move(mended.append(rest));
  return runs;
}

// Valid UTF-8 is taken for that, but the bytes of ASCII also make up ISO-2022-JP, and much of a wide
// encoding.
bool may_look_like_utf8(const std::string& encoding, std::string_view bytes) {
  return (is_wide_encoding(encoding) && bytes.find('\0') != std::string_view::npos) ||
         (lower_ascii(encoding).starts_with("iso-2022") && bytes.find('\x1B') != std::string_view::npos);
}

std::optional<std::string> choose_encoding(std::string_view bytes, const std::optional<std::string>& named) {
  if (auto signature = unicode_signature(bytes)) return signature;
  if (named && may_look_like_utf8(*named, bytes)) return named;
  if (is_utf8(bytes)) return kUtf8;
  return named ? named : detect_encoding(bytes);
}

}  // namespace

std::string decode_text(const File& file, std::string_view bytes,
                        const std::optional<std::string>& declared) {
  std::optional<std::string> named = file.options.encoding;
  if (named && !is_known_encoding(*named))
    file.refuse("cannot be read in an unknown encoding. Name one that ICU has.");
  // Files that say UTF-8 are often something else, so that is detected.
  if (!named && declared && is_known_encoding(*declared) && !lower_ascii(*declared).starts_with("utf") &&
      !is_wide_encoding(*declared))
    named = declared;
  refuse_binary_start(file.name, bytes, named);
  const std::optional<std::string> encoding = choose_encoding(bytes, named);
  Converter converter(encoding.value_or(kUtf8));
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += kConvertedBytes) {
    file.options.poll();
    text += converter.convert(bytes.substr(at, kConvertedBytes), at + kConvertedBytes >= bytes.size());
  }
  refuse_controls(file.name, text);
  if (!text.empty() && text.find_first_not_of('\0') == std::string::npos)
    file.refuse("is binary data: it has only zeros. Fetch it again.");
  if (!encoding && converter.replaced() > std::max<std::int64_t>(std::ssize(bytes) / kBytesPerStray, 1))
    file.refuse(
        "is not UTF-8, and has too little other text to tell its encoding by.\nGive --encoding, such as GBK "
        "or windows-1252.");

  const std::int64_t replaced = converter.replaced() + replace_zeros(text);
  clean_text(text);
  if (encoding && encoding != kUtf8)
    file.options.note(fmt::format("Read {} as {}.", printable_line(file.name), *encoding));
  if (replaced > 0) {
    const std::string_view before = std::string_view(text).substr(0, text.find(kReplacement));
    file.warn(fmt::format(
        "has bytes that are not {} text in {} place{}, first on line {}. They were replaced. If it is in "
        "another encoding, give --encoding.",
        encoding.value_or(kUtf8), replaced, replaced > 1 ? "s" : "", std::ranges::count(before, '\n') + 1));
  }
  return text;
}

std::optional<std::string> to_utf8(std::string_view bytes, const std::string& encoding) {
  return is_known_encoding(encoding) ? std::optional(Converter(encoding).convert(bytes)) : std::nullopt;
}

void refuse_binary_start(std::string_view name, std::string_view head,
                         const std::optional<std::string>& encoding) {
  if (!unicode_signature(head) && !(encoding && is_wide_encoding(*encoding))) refuse_controls(name, head);
}

std::string StreamDecoder::convert_unsettled(bool last) {
  constexpr std::size_t kLongestCharacter = 4;
  if (!started_ && !last && held_bytes_.size() < kLongestCharacter && !held_bytes_.ends_with('\n')) return {};
  std::optional<std::string> encoding =
      std::exchange(started_, true) ? std::nullopt : unicode_signature(held_bytes_);
  const std::string_view valid = std::string_view(held_bytes_).substr(0, valid_prefix(held_bytes_));
  const bool may_be_cut =
      !last && held_bytes_.size() - valid.size() < kLongestCharacter && !held_bytes_.ends_with('\n');
  if (!encoding && given_ && may_look_like_utf8(*given_, held_bytes_)) encoding = given_;
  if (!encoding && (valid.size() == held_bytes_.size() || may_be_cut)) {
    if (std::ranges::any_of(valid, [](unsigned char c) { return c >= 0x80; })) {
      encoding = kUtf8;
    } else {
      std::string ascii(valid);
      held_bytes_.erase(0, ascii.size());
      return ascii;
    }
  }
  if (!encoding) encoding = given_ ? given_ : detect_encoding(held_bytes_);
  const std::string bytes = std::exchange(held_bytes_, {});
  // Any stray byte passes for Windows-1252, so that settles nothing.
  if (!encoding || (!given_ && (encoding == "ISO-8859-1" || encoding == "windows-1252"))) {
    ++unsure_pieces_;
    return Converter(encoding.value_or(kUtf8)).convert(bytes);
  }
  return settled_.emplace(*encoding).convert(bytes, last);
}

std::string StreamDecoder::decode(std::string_view bytes, bool last) {
  if (!settled_) held_bytes_ += bytes;
  std::string text = std::move(held_text_);
  text += settled_ ? settled_->convert(bytes, last) : convert_unsettled(last);
  std::size_t end = last ? text.size() : text.find_last_not_of('\r') + 1;
  for (std::size_t at = end - std::min(end, kLongestEscape); !last && (at = text.find('\x1B', at)) < end;
       ++at) {
    if (escape_length(std::string_view(text).substr(at)) == std::string_view::npos) end = at;
  }
  held_text_ = text.substr(end);
  text.resize(end);
  // A log that is cut while its writer has it open starts with zeros.
  std::erase(text, '\0');
  clean_text(text);
  return text;
}

}  // namespace longreach::documents
