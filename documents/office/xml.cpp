#include "documents/office/xml.h"

#include <expat.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <exception>
#include <filesystem>

#include "documents/office/unpacker.h"

namespace longreach::documents {
namespace {

// The readers recurse. A table in a text box in a table is about 30 deep.
constexpr std::size_t kMaxXmlDepth = 256;
// Expat scans an unfinished tag anew with each chunk.
constexpr std::int64_t kMaxTagBytes = 16 << 20;

const Element kNoElement;

class TreeBuilder {
 public:
  TreeBuilder(Package& package, std::string_view part, const ElementHandler& handler)
      : package_(package),
        part_(part),
        handler_(handler),
        parser_(XML_ParserCreate(nullptr), XML_ParserFree) {
    if (!parser_) throw std::bad_alloc();
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(parser_.get(), guarded<&TreeBuilder::open>, guarded<&TreeBuilder::close>);
    XML_SetCharacterDataHandler(parser_.get(), guarded<&TreeBuilder::add_text>);
    XML_SetEntityDeclHandler(parser_.get(), guarded<&TreeBuilder::refuse_declaration>);
    XML_SetAttlistDeclHandler(parser_.get(), guarded<&TreeBuilder::refuse_declaration>);
  }

  Element build() {
    package_.stream(part_, [&](std::string_view chunk) { feed(chunk, false); });
    feed("", true);
    return std::move(root_);
  }

 private:
  // No exception may cross expat's frames.
  template <auto kMethod, class... Arguments>
  static void guarded(void* data, Arguments... arguments) {
    auto& self = *static_cast<TreeBuilder*>(data);
    if (self.error_) return;
    self.undigested_ = 0;
    try {
      if constexpr (std::is_invocable_v<decltype(kMethod), TreeBuilder&>) {
        (self.*kMethod)();
      } else {
        (self.*kMethod)(arguments...);
      }
    } catch (...) {
      self.error_ = std::current_exception();
      XML_StopParser(self.parser_.get(), XML_FALSE);
    }
  }

  void feed(std::string_view chunk, bool last) {
    if (undigested_ > kMaxTagBytes) refuse("has a tag of over 16 MiB");
    undigested_ += std::ssize(chunk);
    const XML_Status status = XML_Parse(parser_.get(), chunk.data(), static_cast<int>(chunk.size()), last);
    if (error_) std::rethrow_exception(error_);
    if (status != XML_STATUS_OK)
      refuse(fmt::format("is not valid XML ({})", XML_ErrorString(XML_GetErrorCode(parser_.get()))));
  }

  void open(const char* tag, const char** attributes) {
    if (open_.size() + skipped_ >= kMaxXmlDepth) refuse("is nested more than 256 deep");
    std::string_view name = tag;
    name.remove_prefix(name.find(':') + 1);
    const bool alternative =
        !open_.empty() && open_.back().name == "AlternateContent" && open_.back()["Choice"];
    if (skipped_ > 0 || alternative) {
      ++skipped_;
      return;
    }
    held_before_.push_back(held_);
    hold(sizeof(Element) + name.size());
    Element& element = open_.emplace_back(Element{std::string(name)});
    for (; *attributes != nullptr; attributes += 2) {
      const auto& [key, value] = element.attributes.emplace_back(attributes[0], attributes[1]);
      hold(2 * sizeof(std::string) + key.size() + value.size());
    }
  }

  void close() {
    if (skipped_ > 0) {
      --skipped_;
      return;
    }
    Element element = std::move(open_.back());
    open_.pop_back();
    if (open_.empty()) {
      root_ = std::move(element);
    } else if (handler_ && handler_(element, open_)) {
      held_ = held_before_.back();
    } else {
      open_.back().children.push_back(std::move(element));
    }
    held_before_.pop_back();
  }

  void add_text(const char* text, int size) {
    if (skipped_ > 0 || open_.empty()) return;
    std::vector<Element>& children = open_.back().children;
    if (children.empty() || children.back()) {
      hold(sizeof(Element));
      children.emplace_back();
    }
    hold(size);
    children.back().text.append(text, size);
  }

  void hold(std::size_t bytes) { check_memory(package_.file(), held_ += static_cast<std::int64_t>(bytes)); }
  void refuse_declaration() { refuse("declares entities or attributes, which no office program writes"); }
  [[noreturn]] void refuse(std::string_view why) {
    package_.refuse_damaged(fmt::format("{} {}", part_, why));
  }

  Package& package_;
  std::string_view part_;
  const ElementHandler& handler_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_;
  std::exception_ptr error_;
  Element root_;
  std::vector<Element> open_;
  std::vector<std::int64_t> held_before_;  // One for each open element.
  std::int64_t held_ = 0;
  std::int64_t undigested_ = 0;
  std::size_t skipped_ = 0;  // The depth within an element that is left out.
};

}  // namespace

bool Element::is_any(std::initializer_list<std::string_view> names) const {
  return std::ranges::find(names, name) != names.end();
}

const Element& Element::operator[](std::string_view child) const {
  const auto found = std::ranges::find(children, child, &Element::name);
  return found != children.end() ? *found : kNoElement;
}

const Element& Element::find(std::string_view descendant) const {
  for (const Element& child : children) {
    if (child.name == descendant) return child;
    if (const Element& found = child.find(descendant)) return found;
  }
  return kNoElement;
}

std::string_view Element::get(std::string_view attribute) const {
  for (const auto& [key, value] : attributes) {
    if (!key.ends_with(attribute)) continue;
    const std::size_t prefix = key.size() - attribute.size();
    if (prefix == 0 || attribute[0] == ':' || key[prefix - 1] == ':') return value;
  }
  return {};
}

int Element::integer(std::string_view attribute, int otherwise) const {
  return leading_integer(get(attribute), otherwise);
}

bool Element::flag(std::string_view attribute) const {
  return get(attribute) == "1" || get(attribute) == "true";
}

std::string Element::all_text() const {
  std::string all = text;
  for (const Element& child : children) all += child.all_text();
  return all;
}

bool is_switched_on(const Element& property) {
  const std::string_view value = property.get("val");
  return property && value != "0" && value != "false" && value != "off";
}

int leading_integer(std::string_view text, int otherwise, int base) {
  std::int64_t value = otherwise;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return static_cast<int>(std::clamp<std::int64_t>(value, -1'000'000'000, 1'000'000'000));
}

Element parse_xml(Package& package, std::string_view part, const ElementHandler& handler) {
  return TreeBuilder(package, part, handler).build();
}

Relationships::Relationships(Package& package, std::string_view part) {
  const std::filesystem::path path(part);
  const std::string list = path.parent_path() / "_rels" / (path.filename().native() + ".rels");
  if (!package.has(list)) return;
  parse_xml(package, list, [&](const Element& link, std::span<const Element>) {
    if (link.get("TargetMode") == "External") return true;
    const std::string target = resolve_part(part, link.get("Target"));
    const std::string_view type = link.get("Type");
    ids_.emplace(link.get("Id"), target);
    if (package.has(target)) types_.emplace(type.substr(type.rfind('/') + 1), target);
    return false;  // Kept, so that it counts as memory.
  });
}

std::string Relationships::by_id(std::string_view id) const { return value_at(ids_, id); }

std::string Relationships::by_type(std::string_view type) const { return value_at(types_, type); }

}  // namespace longreach::documents
