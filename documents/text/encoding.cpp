#include "tools/documents/encoding.h"

#include <fmt/core.h>
#include <iconv.h>
#include <uchardet.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <stdexcept>
#include <utility>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using namespace std::string_view_literals;

constexpr const char* kUtf8 = "UTF-8";
constexpr const char* kWestern = "WINDOWS-1252";
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr std::size_t kSampleBytes = 64 << 10;

struct WideEncoding {
  const char* name;
  std::string_view mark;  // As long as one code unit.
  std::size_t low_byte;   // Where in a unit an ASCII character goes.
};

// UTF-32 comes first, since its little-endian mark starts with UTF-16's.
constexpr WideEncoding kWideEncodings[] = {
    {"UTF-32LE", "\xFF\xFE\0\0"sv, 0},
    {"UTF-32BE", "\0\0\xFE\xFF"sv, 3},
    {"UTF-16LE", "\xFF\xFE", 0},
    {"UTF-16BE", "\xFE\xFF", 1},
};

struct Conversion {
  std::string text;  // Up to the first byte that the encoding does not allow.
  bool complete = false;
  std::size_t used = 0;    // The bytes before that one.
  bool cut_short = false;  // More bytes could make a character of it.
};

Conversion convert(const char* encoding, std::string_view bytes) {
  iconv_t opened = iconv_open(kUtf8, encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) return {};
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);

  Conversion result;
  char* in = const_cast<char*>(bytes.data());
  for (std::size_t left = bytes.size(); !result.complete;) {
    std::array<char, 4096> buffer;
    char* out = buffer.data();
    std::size_t room = buffer.size();
    // A last call, without input, gives up a letter that was held back for a possible accent.
    const bool last = left == 0;
    const std::size_t status = iconv(opened, last ? nullptr : &in, &left, &out, &room);
    const bool failed = status == static_cast<std::size_t>(-1) && errno != E2BIG;
    result.cut_short = failed && errno == EINVAL;
    result.text.append(buffer.data(), out);
    result.used = bytes.size() - left;
    if (failed) break;
    result.complete = last;
  }
  return result;
}

// The controls that logs and old documents hold, such as ESC and form feed, do not count.
bool is_binary_byte(unsigned char c) { return c < '\a' || (c > '\r' && c < ' ' && c != 0x1A && c != 0x1B); }

// Spaces and line ends alone make a tenth of most scripts ASCII, and such units are mostly zero bytes.
bool looks_like(const WideEncoding& encoding, std::string_view bytes) {
  const std::size_t width = encoding.mark.size();
  const std::size_t units = std::min(bytes.size(), kSampleBytes) / width;
  std::size_t ascii = 0;
  std::size_t swapped = 0;
  for (std::size_t i = 0; i < units; ++i) {
    const std::string_view unit = bytes.substr(i * width, width);
    if (std::count(unit.begin(), unit.end(), '\0') + 1 != std::ssize(unit)) continue;
    const auto low = static_cast<unsigned char>(unit[encoding.low_byte]);
    ascii += low < 0x80 && !is_binary_byte(low);
    swapped += low == 0;
  }
  return ascii >= std::max<std::size_t>(2, units / 10) && ascii > 4 * swapped;
}

// Legacy encodings form a valid sequence only by chance, so these are at most a fraction of their high bytes.
bool is_mostly_utf8(std::string_view bytes) {
  std::int64_t balance = 0;
  while (!bytes.empty()) {
    const Character c = take_character(bytes);
    balance += c.valid() ? c.code >= 0x80 : -1;
  }
  return balance >= 0;
}

// Empty if uchardet has no opinion.
std::string guess_encoding(std::string_view sample) {
  const std::unique_ptr<uchardet, void (*)(uchardet_t)> detector(uchardet_new(), uchardet_delete);
  uchardet_handle_data(detector.get(), sample.data(), sample.size());
  uchardet_data_end(detector.get());
  return uchardet_get_charset(detector.get());
}

std::string iconv_command(std::string_view name, std::string_view options) {
  std::string quoted;
  for (const char c : printable_line(name)) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return fmt::format("iconv {} -t UTF-8 '{}' > utf8.txt", options, quoted);
}

std::int64_t line_after(std::string_view before) {
  return std::count(before.begin(), before.end(), '\n') + 1;
}

std::runtime_error damaged(std::string_view name, std::string_view encoding, std::string_view before) {
  return std::runtime_error(fmt::format(
      "{} is {} with invalid bytes, first on line {}.\nMend it, or drop them: {}", printable_line(name),
      encoding, line_after(before), iconv_command(name, fmt::format("-c -f {}", encoding))));
}

void refuse_controls(std::string_view name, std::string_view text) {
  // Such controls are 9% of random bytes. A few are normal in text that was extracted from a PDF.
  const std::string_view sample = text.substr(0, kSampleBytes);
  const std::size_t odd = std::count_if(sample.begin(), sample.end(), is_binary_byte);
  if (odd > 2 && odd > sample.size() / 20) {
    throw std::runtime_error(
        fmt::format("{} is binary data, not text. Convert it to plain text first.", printable_line(name)));
  }
}

void refuse_binary_data(std::string_view name, std::string_view text) {
  refuse_controls(name, text);
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    throw std::runtime_error(fmt::format(
        "{} is binary data, or text with a zero byte on line {}.\nDrop stray zeros with tr -d '\\0'; if it "
        "is UTF-16: {}",
        printable_line(name), line_after(text.substr(0, zero)), iconv_command(name, "-f UTF-16LE")));
  }
}

// Files are labelled with these names, and written in Windows' larger sets. Those also keep the backslash.
std::string widest_form(const std::string& encoding) {
  const std::string name = lower_ascii(encoding);
  if (name == "gbk" || name == "gb2312" || name == "gb18030") return "GB18030";
  if (name == "shift_jis" || name == "shift-jis" || name == "sjis") return "CP932";
  if (name == "iso-8859-1" || name == "latin1" || name == "us-ascii" || name == "windows-1252")
    return kWestern;
  return encoding;
}

struct Guess {
  std::string encoding;
  bool trusted = false;
};

// Any bytes can be read as Windows-1252, so that is trusted only if the likeliest encoding would give the
// same characters.
Guess guess_legacy(std::string_view bytes, std::size_t first_invalid) {
  const std::string_view sample =
      bytes.substr(first_invalid - std::min(first_invalid, kSampleBytes / 2), kSampleBytes);
  const std::string guess = widest_form(guess_encoding(sample));
  if (guess == "GB18030" || guess == "CP932") return {guess, true};
  if (guess.empty() || convert(guess.c_str(), sample).text == convert(kWestern, sample).text)
    return {kWestern, true};
  return {guess};
}

DecodedText decode_legacy(std::string_view name, std::string_view bytes, const Guess& guess) {
  Conversion converted = guess.trusted ? convert(guess.encoding.c_str(), bytes) : Conversion();
  if (converted.complete) return {std::move(converted.text), guess.encoding};
  if (guess.trusted && guess.encoding != kWestern) throw damaged(name, guess.encoding, converted.text);
  throw std::runtime_error(
      fmt::format("{} is not UTF-8, and its encoding is uncertain{}.\nGive it to ask, chat or tokenize with "
                  "--encoding, or convert it: {}",
                  printable_line(name), guess.trusted ? "" : "; it may be " + guess.encoding,
                  iconv_command(name, "-f " + (guess.trusted ? "ENCODING" : guess.encoding))));
}

const WideEncoding* find_wide(std::string_view bytes) {
  const auto* wide = std::ranges::find_if(kWideEncodings, [&](const WideEncoding& encoding) {
    return bytes.starts_with(encoding.mark) || looks_like(encoding, bytes);
  });
  return wide != std::end(kWideEncodings) ? wide : nullptr;
}

DecodedText to_utf8(std::string_view name, std::string bytes, const std::optional<std::string>& legacy) {
  for (const WideEncoding& wide : kWideEncodings) {
    const bool marked = bytes.starts_with(wide.mark);
    if (!marked && !looks_like(wide, bytes)) continue;
    Conversion converted = convert(wide.name, bytes);
    refuse_binary_data(name, converted.text);
    if (converted.complete) return {std::move(converted.text), wide.name};
    if (marked) throw damaged(name, wide.name, converted.text);
  }
  refuse_binary_data(name, bytes);
  const std::size_t valid = valid_prefix(bytes);
  // ISO-2022-JP and its kin use only the bytes of ASCII.
  if (legacy && lower_ascii(*legacy).starts_with("iso-2022") && bytes.find('\x1B') != std::string::npos)
    return decode_legacy(name, bytes, {*legacy, true});
  if (valid == bytes.size()) return {std::move(bytes), kUtf8};
  if (bytes.starts_with(kUtf8Mark) || (!legacy && is_mostly_utf8(bytes))) {
    throw damaged(name, kUtf8, std::string_view(bytes).substr(0, valid));
  }
  return decode_legacy(name, bytes, legacy ? Guess{widest_form(*legacy), true} : guess_legacy(bytes, valid));
}

// Drops byte-order marks, which start later lines too when files were joined, and the Ctrl-Z with which DOS
// ends a file.
void normalize_lines(std::string& text) {
  if (text.ends_with('\x1A')) text.pop_back();
  std::size_t kept = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if ((kept == 0 || text[kept - 1] == '\n') && rest.starts_with(kUtf8Mark)) {
      rest.remove_prefix(kUtf8Mark.size());
      continue;
    }
    const char c = rest.front();
    // CR CR LF is what CRLF becomes when Windows writes it in text mode.
    rest.remove_prefix(rest.starts_with("\r\r\n") ? 3 : rest.starts_with("\r\n") ? 2 : 1);
    text[kept++] = c == '\r' ? '\n' : c;
  }
  text.resize(kept);
}

}  // namespace

DecodedText decode_text(std::string_view name, std::string bytes, const std::optional<std::string>& legacy) {
  DecodedText decoded = to_utf8(name, std::move(bytes), legacy);
  normalize_lines(decoded.text);
  return decoded;
}

void refuse_binary_start(std::string_view name, std::string_view head) {
  if (find_wide(head) == nullptr) refuse_controls(name, head);
}

bool is_unicode_encoding(std::string_view name) {
  std::string plain = lower_ascii(name);
  std::erase_if(plain, [](char c) { return c == '-' || c == '_'; });
  constexpr std::array kNames{"utf8",    "utf8sig", "utf16",   "utf16le",
                              "utf16be", "utf32",   "utf32le", "utf32be"};
  return std::ranges::find(kNames, plain) != kNames.end();
}

bool is_legacy_encoding(const std::string& name) {
  return !name.empty() && !lower_ascii(name).starts_with("utf") && name.find('/') == std::string::npos &&
         convert(widest_form(name).c_str(), "text").text == "text";
}

std::string StreamDecoder::decode(std::string_view bytes) {
  held_bytes_ += bytes;
  std::string_view rest = held_bytes_;
  if (!started_ && rest.size() < 4 && !rest.ends_with('\n')) return {};
  if (const WideEncoding* wide = std::exchange(started_, true) ? nullptr : find_wide(rest))
    encoding_ = wide->name;
  if (encoding_.empty()) {
    const Conversion utf8 = convert(kUtf8, rest);
    if (utf8.complete || utf8.cut_short || (!legacy_ && is_mostly_utf8(rest))) {
      if (std::ranges::any_of(utf8.text, [](unsigned char c) { return c >= 0x80; })) encoding_ = kUtf8;
    } else if (legacy_) {
      encoding_ = widest_form(*legacy_);
    } else if (const Guess guess = guess_legacy(rest, utf8.used);
               guess.trusted && guess.encoding != kWestern) {
      encoding_ = guess.encoding;
    }
  }

  std::string text = std::move(held_text_);
  const std::size_t unit = encoding_.starts_with("UTF-16") ? 2 : encoding_.starts_with("UTF-32") ? 4 : 1;
  while (!rest.empty()) {
    const Conversion converted = convert(encoding_.empty() ? kUtf8 : encoding_.c_str(), rest);
    text += converted.text;
    rest.remove_prefix(converted.used);
    if (converted.complete || converted.cut_short) break;
    // Too little of it to tell is likeliest a stray byte of Windows-1252.
    const Conversion western = encoding_.empty() ? convert(kWestern, rest.substr(0, 1)) : Conversion();
    text += western.complete ? western.text : "\uFFFD";
    ++replaced_;
    rest.remove_prefix(std::min(unit, rest.size()));
  }
  held_bytes_ = std::string(rest);
  const std::size_t end = text.find_last_not_of('\r') + 1;
  held_text_ = text.substr(end);
  text.resize(end);
  // A log that is cut while its writer has it open starts with zeros.
  std::erase(text, '\0');
  normalize_lines(text);
  return text;
}

std::string StreamDecoder::finish() {
  started_ = true;
  std::string text = decode({});
  if (!std::exchange(held_bytes_, {}).empty()) {
    text += "\uFFFD";
    ++replaced_;
  }
  return text + (std::exchange(held_text_, {}).empty() ? "" : "\n");
}

}  // namespace longreach::tools
