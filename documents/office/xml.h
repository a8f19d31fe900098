#pragma once

#include <span>

#include "documents/office/package.h"

namespace longreach::documents {

// An element, or without a name a run of text. Names are matched without their prefixes.
// What is missing reads as an empty element or an empty value.
struct Element {
  explicit operator bool() const { return !name.empty(); }
  bool is_any(std::initializer_list<std::string_view> names) const;

  // The first child of that name, and the first descendant.
  const Element& operator[](std::string_view child) const;
  const Element& find(std::string_view descendant) const;

  // ":id" matches only an attribute with a prefix, such as r:id.
  std::string_view get(std::string_view attribute) const;
  int integer(std::string_view attribute, int otherwise = 0) const;
  bool flag(std::string_view attribute) const;

  std::string all_text() const;

  std::string name;
  std::string text;
  std::vector<std::pair<std::string, std::string>> attributes;
  std::vector<Element> children;
};

// Of a property such as <w:vanish/>.
bool is_switched_on(const Element& property);

// The integer that the text starts with, held within a billion of 0.
int leading_integer(std::string_view text, int otherwise = 0, int base = 10);

// Called at the end of each element, with those that are still open, the root first. If it returns true, the
// element is dropped, so that a long part streams.
using ElementHandler = std::function<bool(const Element&, std::span<const Element> ancestors)>;

// Returns the root. Of alternative content, only the first choice is kept. Nothing outside the part is
// loaded, and one that declares entities is refused. Throws ReadError.
Element parse_xml(Package& package, std::string_view part, const ElementHandler& handler = {});

// What a part of an Office Open XML package links to.
class Relationships {
 public:
  // The package's own are those of "".
  Relationships(Package& package, std::string_view part);

  // Each gives a part's name, or nothing. `type` is the last word of its URL, such as "styles".
  std::string by_id(std::string_view id) const;
  std::string by_type(std::string_view type) const;

 private:
  std::map<std::string, std::string, std::less<>> ids_;
  std::map<std::string, std::string, std::less<>> types_;
};

// The value under a key, or an empty one.
template <class Map, class Key>
const typename Map::mapped_type& value_at(const Map& map, const Key& key) {
  static const typename Map::mapped_type kNone{};
  const auto found = map.find(key);
  return found != map.end() ? found->second : kNone;
}

template <class Value>
using ByName = std::map<std::string, Value, std::less<>>;

}  // namespace longreach::documents
