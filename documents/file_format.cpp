#include "documents/file_format.h"

#include <fmt/core.h>

#include "documents/read.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::string_view signature;
  std::string_view kind;
  std::string_view remedy;
  std::size_t offset = 0;
};

constexpr std::string_view kRecognise =
    "Ask a model that sees, such as HuggingFaceTB/SmolVLM-256M-Instruct, or extract its words with "
    "tesseract.";
constexpr std::string_view kConvert = "For a model that sees, convert it to JPEG, PNG or WebP.";
constexpr std::string_view kUnpack = "Unpack it, and give the text files that it holds.";
constexpr std::string_view kSaveAsText = "Save or export it as plain text.";

constexpr Format kFormats[] = {
    {"%PDF-", "a PDF", "Print its text first, with longreach extract."},
    {"\x89PNG\r\n", "a PNG image", kRecognise},
    {"\xFF\xD8\xFF", "a JPEG image", kRecognise},
    {"GIF87a", "a GIF image", kConvert},
    {"GIF89a", "a GIF image", kConvert},
    {"WEBPVP8", "a WebP image", kRecognise, 8},
    {"II*\0"sv, "a TIFF image", kConvert},
    {"MM\0*"sv, "a TIFF image", kConvert},
    {"ftypheic", "a HEIC image", kConvert, 4},
    {"ftypavif", "an AVIF image", kConvert, 4},
    {"PK\x03\x04", "a zip archive, or a document such as .docx or .epub",
     "Unpack it, or print its text with longreach extract."},
    {"\x1F\x8B", "a gzip archive", kUnpack},
    {"1AY&SY", "a bzip2 archive", kUnpack, 4},
    {"\xFD\x37zXZ", "an xz archive", kUnpack},
    {"\x28\xB5\x2F\xFD", "a Zstandard archive", kUnpack},
    {"7z\xBC\xAF", "a 7-Zip archive", kUnpack},
    {"Rar!\x1A", "a RAR archive", kUnpack},
    {"\0ustar"sv, "a tar archive", kUnpack, 256},
    {"\xD0\xCF\x11\xE0", "an old or encrypted Microsoft Office document",
     "Save it as .docx, .xlsx or .pptx, without a password."},
    {"{\\rtf1", "an RTF document", kSaveAsText},
    {"\177ELF", "a compiled program", "Give its source or its documentation."},
};

}  // namespace

void refuse_binary_format(std::string_view name, std::string_view head, std::string_view reason) {
  for (const Format& format : kFormats) {
    if (head.size() > format.offset && head.substr(format.offset).starts_with(format.signature)) {
      throw ReadError(fmt::format("{} is {}, not plain text. {}{}", printable_line(name), format.kind, reason,
                                  format.remedy));
    }
  }
}

}  // namespace longreach::documents
