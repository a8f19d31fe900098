#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <map>

#include "documents/office/number_format.h"
#include "documents/read.h"
#include "documents/unicode.h"
#include "tests/fuzz/fuzzing.h"

namespace {

using namespace longreach;
using Members = std::map<std::string, std::string>;

std::string zip_of(const Members& members) {
  std::string bytes(1 << 17, '\0');
  std::size_t size = 0;
  archive* zip = archive_write_new();
  archive_write_set_format_zip(zip);
  archive_write_zip_set_compression_store(zip);
  archive_write_set_bytes_per_block(zip, 0);
  archive_write_open_memory(zip, bytes.data(), bytes.size(), &size);
  for (const auto& [name, content] : members) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(content));
    archive_write_header(zip, entry);
    archive_write_data(zip, content.data(), content.size());
    archive_entry_free(entry);
  }
  archive_write_free(zip);
  return bytes.substr(0, size);
}

// One part stands for all: a workbook and its sheet, or a text and its styles, numbering and notes.
std::string open_xml_file(std::string_view folder, std::string_view xml) {
  const auto link = [](std::string_view type, std::string_view target) {
    return fmt::format(R"(<l Id="{0}" Type="{0}" Target="{1}"/>)", type, target);
  };
  std::string links;
  for (const char* type : {"styles", "numbering", "footnotes", "sharedStrings"}) links += link(type, "a.xml");
  const std::string part = fmt::format("{}/a.xml", folder);
  return zip_of({{"[Content_Types].xml", "<a/>"},
                 {"_rels/.rels", "<a>" + link("officeDocument", part) + "</a>"},
                 {fmt::format("{}/_rels/a.xml.rels", folder), "<a>" + links + "</a>"},
                 {part, std::string(xml)}});
}

void read_file(std::string_view bytes) {
  try {
    for (const Document& document :
         documents::read_document("a", bytes, {.max_text_bytes = 1 << 18, .max_memory_bytes = 16 << 20}))
      test::require(documents::is_utf8(document.text));
  } catch (const documents::ReadError&) {
    return;
  }
}

}  // namespace

// The input is XML whose root names its format. Or it is the body of an RTF document, a number format's code,
// and a cell's value.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longreach::documents;
  std::string_view rest = test::as_text(data, size);
  if (rest.starts_with('<')) {
    const std::string_view root = rest.substr(1, rest.find('>') - 1);
    const bool open_xml = root == "word" || root == "xl" || root == "ppt";
    read_file(open_xml ? open_xml_file(root, rest)
                       : zip_of({{"mimetype", "a"}, {"content.xml", std::string(rest)}}));
    return 0;
  }
  read_file("{\\rtf1 " + std::string(test::take_part(rest)));
  const std::string_view code = test::take_part(rest);
  if (is_utf8(code) && is_utf8(rest)) {
    const NumberFormat format(code);
    for (const std::string_view value : {rest, {"0"}, {"-1234.5"}, {"45356.6"}, {"1e300"}, {"1e-300"}})
      test::require(is_utf8(format.show(value, size % 2 == 0)));
    serial_date(std::string(rest), false);
  }
  return 0;
}
