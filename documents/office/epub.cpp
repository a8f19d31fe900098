#include <set>

#include "documents/office/formats.h"
#include "documents/office/xml.h"
#include "documents/text/encoding.h"
#include "documents/unicode.h"
#include "documents/web/html.h"

namespace longreach::documents {
namespace {

constexpr std::size_t kMostStyleSheets = 256;

// Books without DRM list their obfuscated fonts here too.
std::set<std::string> encrypted_parts(Package& package) {
  std::set<std::string> parts;
  if (!package.has("META-INF/encryption.xml")) return parts;
  parse_xml(package, "META-INF/encryption.xml", [&](const Element& element, std::span<const Element>) {
    if (element.name == "CipherReference") parts.insert(resolve_part("", element.get("URI")));
    return false;
  });
  return parts;
}

std::optional<std::string> declared_xml_encoding(std::string_view markup) {
  if (!markup.starts_with("<?xml")) return std::nullopt;
  markup = markup.substr(0, markup.find("?>"));
  const std::size_t start = markup.find_first_of("\"'", markup.find("encoding"));
  if (start == std::string_view::npos) return std::nullopt;
  markup.remove_prefix(start + 1);
  return std::string(markup.substr(0, markup.find_first_of("\"'")));
}

// Those that a chapter names, as style elements. They tell what is hidden, and what is raised.
std::string linked_styles(Package& package, std::span<const std::string> sheets, std::string_view markup) {
  constexpr std::size_t kHeadBytes = 8 << 10;
  std::string styles;
  for (const std::string& sheet : sheets) {
    if (markup.substr(0, kHeadBytes).find(sheet.substr(sheet.rfind('/') + 1)) == std::string_view::npos)
      continue;
    std::string rules = Converter(kUtf8).convert(package.read(sheet));
    std::erase(rules, '<');
    styles.append("<style>").append(rules).append("</style>");
  }
  return styles;
}

}  // namespace

void write_epub(Package& package, Writer& writer) {
  const File& file = package.file();
  const std::string root =
      resolve_part("", parse_xml(package, "META-INF/container.xml").find("rootfile").get("full-path"));
  const std::set<std::string> encrypted = encrypted_parts(package);
  const Element book = parse_xml(package, root);
  ByName<const Element*> items;
  std::vector<std::string> sheets;
  for (const Element& item : book["manifest"].children) {
    items.emplace(item.get("id"), &item);
    if (item.get("media-type") != "text/css" || sheets.size() == kMostStyleSheets) continue;
    const std::string part = resolve_part(root, item.get("href"));
    if (package.has(part) && !encrypted.contains(part)) sheets.push_back(part);
  }

  for (const Element& reference : book["spine"].children) {
    if (reference.name != "itemref") continue;
    const Element* const item = value_at(items, reference.get("idref"));
    if (item == nullptr || item->get("media-type").starts_with("image/")) continue;
    const std::string part = resolve_part(root, item->get("href"));
    if (encrypted.contains(part)) file.refuse("is locked by DRM. Give a copy without it.");
    if (!package.has(part)) {
      file.warn("lacks its chapter " + printable_line(part) + ".");
      continue;
    }
    const std::string bytes = package.read(part);
    if (is_blank(bytes)) continue;
    writer.paragraph();
    const std::string markup = decode_text(file, bytes, declared_xml_encoding(bytes));
    write_html(file, markup + linked_styles(package, sheets, markup), writer);
  }
}

}  // namespace longreach::documents
