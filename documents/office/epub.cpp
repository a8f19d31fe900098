#include <set>

#include "documents/office/formats.h"
#include "documents/office/xml.h"
#include "documents/text/encoding.h"
#include "documents/unicode.h"
#include "documents/web/html.h"

namespace longreach::documents {
namespace {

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

// To an HTML parser, <title/> or <script/> opens an element that takes in the rest of the chapter.
std::string close_empty_elements(std::string_view markup) {
  std::string html;
  for (std::size_t end = markup.find("/>"); end != std::string_view::npos; end = markup.find("/>")) {
    const std::string_view before = markup.substr(0, end);
    const std::string_view tag = before.substr(std::min(before.rfind('<'), end));
    const std::string_view name = tag.substr(0, tag.find_first_of(" \t\r\n"));
    html += before;
    if (name.size() < 2 || name == "<br" || tag.find('>') != std::string_view::npos) {
      html += "/>";
    } else {
      html.append("></").append(name.substr(1)).append(">");
    }
    markup.remove_prefix(end + 2);
  }
  return html.append(markup);
}

}  // namespace

void write_epub(Package& package, Writer& writer) {
  const File& file = package.file();
  const std::string root =
      resolve_part("", parse_xml(package, "META-INF/container.xml").find("rootfile").get("full-path"));
  const std::set<std::string> encrypted = encrypted_parts(package);
  const Element book = parse_xml(package, root);
  ByName<const Element*> items;
  for (const Element& item : book["manifest"].children) items.emplace(item.get("id"), &item);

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
    write_html(file, close_empty_elements(decode_text(file, bytes, declared_xml_encoding(bytes))), writer);
  }
}

}  // namespace longreach::documents
