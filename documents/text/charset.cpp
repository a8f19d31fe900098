#include "documents/text/charset.h"

#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unicode/ucsdet.h>

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>
#include <vector>

#include "documents/unicode.h"

namespace longreach::documents {
namespace {

constexpr const char* kWestern = "windows-1252";
// ICU reads no more than this for most encodings.
constexpr std::size_t kDetectedBytes = 8000;
// Of ICU's 100. It gives 10 to anything that is merely valid, and about 30 to the wrong alphabet for a few
// words.
constexpr int kLeastConfidence = 35;

// The Encoding Standard reads these labels as Windows' larger sets.
constexpr std::pair<const char*, const char*> kSupersets[] = {
    {"US-ASCII", "windows-1252"},   {"ISO-8859-1", "windows-1252"},
    {"ISO-8859-9", "windows-1254"}, {"TIS-620", "windows-874"},
    {"GB2312", "GB18030"},          {"GBK", "GB18030"},
    {"GB_2312-80", "GB18030"},      {"ks_c_5601-1987", "windows-949"},
    {"EUC-KR", "windows-949"}};

std::string_view canonical_name(const char* name) {
  UErrorCode status = U_ZERO_ERROR;
  const char* canonical = ucnv_getAlias(name, 0, &status);
  return canonical != nullptr ? canonical : name;
}

icu::LocalUConverterPointer open_converter(const std::string& name) {
  const auto* found = std::ranges::find(kSupersets, canonical_name(name.c_str()),
                                        [](const auto& pair) { return canonical_name(pair.first); });
  UErrorCode status = U_ZERO_ERROR;
  return icu::LocalUConverterPointer(
      ucnv_open(found != std::end(kSupersets) ? found->second : name.c_str(), &status));
}

struct Match {
  std::string encoding;
  int confidence = 0;
};

// The likeliest first.
std::vector<Match> matches_of(std::string_view sample) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), sample.data(), static_cast<std::int32_t>(sample.size()), &status);
  std::int32_t count = 0;
  const UCharsetMatch** found = ucsdet_detectAll(detector.getAlias(), &count, &status);
  std::vector<Match> matches;
  for (const UCharsetMatch* match : std::span(found, count))
    matches.push_back({ucsdet_getName(match, &status), ucsdet_getConfidence(match, &status)});
  return matches;
}

bool is_high(char c) { return static_cast<unsigned char>(c) >= 0x80; }

// The lines that are not ASCII, since the others tell nothing.
std::string telling_lines(std::string_view bytes) {
  std::string sample;
  while (!bytes.empty() && sample.size() < kDetectedBytes) {
    const std::size_t high = std::ranges::find_if(bytes, is_high) - bytes.begin();
    if (high == bytes.size()) break;
    const std::size_t first =
        std::max(bytes.find_last_of("\r\n", high) + 1, high - std::min<std::size_t>(high, 200));
    const std::size_t end = std::min(bytes.find_first_of("\r\n", high), bytes.size());
    sample.append(bytes.substr(first, std::min(end - first, kDetectedBytes))) += ' ';
    bytes.remove_prefix(end);
  }
  return sample;
}

// No text has one, but it is what an encoding makes of a byte that it does not use.
bool has_c1_control(std::string_view text) {
  return std::ranges::adjacent_find(
             text, [](unsigned char a, unsigned char b) { return a == 0xC2 && b < 0xA0; }) != text.end();
}

// Other encodings form a valid sequence only by chance, in a fraction of their high bytes.
bool is_mostly_utf8(std::string_view bytes) {
  std::int64_t balance = 0;
  while (!bytes.empty()) {
    const Character c = take_character(bytes);
    balance += c.valid() ? static_cast<int>(c.code >= 0x80) : -1;
  }
  return balance >= 0;
}

}  // namespace

bool is_known_encoding(const std::string& name) {
  return !name.empty() && name.find_first_of("/,") == std::string::npos &&
         open_converter(name).isValid() != 0;
}

bool is_wide_encoding(const std::string& name) {
  const std::string_view canonical = canonical_name(name.c_str());
  return canonical.starts_with("UTF-16") || canonical.starts_with("UTF-32");
}

std::optional<std::string> unicode_signature(std::string_view head) {
  head = head.substr(0, kDetectedBytes);
  UErrorCode status = U_ZERO_ERROR;
  const char* marked =
      ucnv_detectUnicodeSignature(head.data(), static_cast<std::int32_t>(head.size()), nullptr, &status);
  if (marked != nullptr && (marked == std::string_view(kUtf8) || is_wide_encoding(marked))) return marked;
  if (head.find('\0') == std::string_view::npos) return std::nullopt;
  for (const Match& match : matches_of(head)) {
    if (is_wide_encoding(match.encoding) && match.confidence >= kLeastConfidence) return match.encoding;
  }
  return std::nullopt;
}

// A rival that is nearly as likely, and gives other characters, makes it uncertain.
std::optional<std::string> detect_encoding(std::string_view bytes) {
  if (is_mostly_utf8(bytes)) return kUtf8;
  const std::string sample = telling_lines(bytes);
  // One byte, however often it comes, tells no alphabet from another.
  const auto high = std::ranges::find_if(sample, is_high);
  if (std::ranges::all_of(sample, [&](char c) { return !is_high(c) || c == *high; }))
    return has_c1_control(Converter(kWestern).convert(sample)) ? std::nullopt
                                                               : std::optional<std::string>(kWestern);
  std::optional<Match> best;
  std::string text;
  for (const Match& match : matches_of(sample)) {
    if (best ? 4 * match.confidence < 3 * best->confidence : match.confidence < kLeastConfidence) break;
    if (!is_known_encoding(match.encoding) || is_wide_encoding(match.encoding)) continue;
    std::string own = Converter(match.encoding).convert(sample);
    if (has_c1_control(own)) continue;
    if (best && own != text) return std::nullopt;
    if (!best) best = match;
    text = std::move(own);
  }
  return best ? std::optional(best->encoding) : std::nullopt;
}

struct Converter::Impl {
  icu::LocalUConverterPointer from;
  icu::LocalUConverterPointer to = open_converter(kUtf8);
  std::array<UChar, 1024> pivot{};
  UChar* pivot_source = pivot.data();
  UChar* pivot_target = pivot.data();
  std::int64_t replaced = 0;
};

Converter::Converter(const std::string& encoding) : impl_(std::make_unique<Impl>()) {
  impl_->from = open_converter(encoding);
  const auto replace = [](const void* count, UConverterToUnicodeArgs* arguments, const char*, std::int32_t,
                          UConverterCallbackReason reason, UErrorCode* status) {
    if (reason > UCNV_IRREGULAR) return;
    ++*static_cast<std::int64_t*>(const_cast<void*>(count));
    *status = U_ZERO_ERROR;
    ucnv_cbToUWriteUChars(arguments, u"\uFFFD", 1, 0, status);
  };
  if (impl_->from.isNull() != 0) throw std::invalid_argument("unknown encoding: " + printable_line(encoding));
  UErrorCode status = U_ZERO_ERROR;
  ucnv_setToUCallBack(impl_->from.getAlias(), replace, &impl_->replaced, nullptr, nullptr, &status);
}

Converter::Converter(Converter&&) noexcept = default;
Converter& Converter::operator=(Converter&&) noexcept = default;
Converter::~Converter() = default;

std::string Converter::convert(std::string_view bytes, bool last) {
  std::string text;
  const char* source = bytes.empty() ? "" : bytes.data();
  const char* const end = source + bytes.size();
  for (UErrorCode status = U_BUFFER_OVERFLOW_ERROR; status == U_BUFFER_OVERFLOW_ERROR;) {
    std::array<char, 4096> buffer;
    char* target = buffer.data();
    status = U_ZERO_ERROR;
    ucnv_convertEx(impl_->to.getAlias(), impl_->from.getAlias(), &target, buffer.data() + buffer.size(),
                   &source, end, impl_->pivot.data(), &impl_->pivot_source, &impl_->pivot_target,
                   impl_->pivot.data() + impl_->pivot.size(), 0, static_cast<UBool>(last), &status);
    text.append(buffer.data(), target);
  }
  return text;
}

std::int64_t Converter::replaced() const { return impl_->replaced; }

}  // namespace longreach::documents
