#include "engine/grammar/schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "engine/grammar.h"
#include "models/error.h"
#include "models/json_file.h"
#include "models/printable.h"

namespace longreach::grammar {
namespace {

constexpr int kLongestChain = 64;
constexpr int kDeepestProof = 4;
constexpr std::size_t kLongestPointer = 200;

constexpr std::pair<std::string_view, Types> kTypeNames[] = {
    {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kInteger | kFraction},
    {"string", kString}, {"array", kArray},     {"object", kObject}};

// A subschema with nothing else only stands for others.
const std::set<std::string_view> kIndirectKeywords = {"$ref",  "allOf",   "$defs",      "definitions",
                                                      "title", "default", "description"};

const Json* find_in(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found != object.end() ? &*found : nullptr;
}

// Draft 7 has the tuple in `items`.
const Json* tuple_in(const Json& schema) {
  const Json* items = find_in(schema, "items");
  return items != nullptr && items->is_array() ? items : find_in(schema, "prefixItems");
}

bool find_pointer(const Json& within, const Json& value, std::string& pointer) {
  if (&within == &value) return true;
  if (!within.is_structured()) return false;
  for (const auto& [key, item] : within.items()) {
    if (!find_pointer(item, value, pointer)) continue;
    pointer.insert(0, '/' + key);
    return true;
  }
  return false;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '%' && i + 2 < text.size())
      i = std::from_chars(&text[i + 1], &text[i] + 3, byte, 16).ptr - &text[1];
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

// An integer of over 64 bits has been parsed as a double, and has lost its last digits.
bool has_rounded_integer(const Json& value) {
  if (value.is_structured()) return std::any_of(value.begin(), value.end(), has_rounded_integer);
  return value.is_number_float() && std::abs(value.get<double>()) >= 0x1p63;
}

}  // namespace

Json parse_schema(std::string_view text) try {
  if (std::ssize(text) > kMostSchemaBytes)
    throw std::invalid_argument(fmt::format("it has over {} KiB", kMostSchemaBytes >> 10));
  models::parse_json(text, "it");  // This one has limits, but keeps no order.
  return Json::parse(text);
} catch (const models::ModelError& error) {
  const std::string_view message = error.what();
  throw std::invalid_argument(std::string(message.substr(0, message.find_first_of(".\n"))));
} catch (const Json::exception&) {
  throw std::invalid_argument("it is not valid JSON");
}

Types type_of(const Json& value) {
  if (value.is_number()) return std::floor(value.get<double>()) == value.get<double>() ? kInteger : kFraction;
  return std::ranges::find(kTypeNames, value.type_name(), [](const auto& entry) { return entry.first; })
      ->second;
}

std::string Subschemas::locate(const Json& value) const {
  std::string pointer;
  find_pointer(*root_, value, pointer);
  return '#' + models::printable(pointer, kLongestPointer);
}

std::invalid_argument Subschemas::fault(const Json& value, std::string_view what) const {
  return std::invalid_argument(fmt::format("{} {}", locate(value), what));
}

const Json& Subschemas::resolve(const Json& reference) const {
  const std::string uri = reference.is_string() ? reference.get<std::string>() : "";
  try {
    if (uri.starts_with('#')) return root_->at(Json::json_pointer(percent_decoded(uri.substr(1))));
  } catch (const Json::exception&) {
    throw fault(reference, "points at nothing");
  }
  throw fault(reference, "must point into this schema, as #/$defs/NAME does");
}

void Subschemas::add(const Json& schema, int depth) {
  budget_->spend(1 + std::ssize(parts_) / 16);
  if (schema == true) return;
  if (!schema.is_object() && schema != false) throw fault(schema, "must be a schema");
  if (depth > kLongestChain) throw fault(schema, "refers to itself, or through too many others");
  const auto is_direct = [](const auto& entry) { return !kIndirectKeywords.contains(entry.first); };
  if ((schema == false || std::ranges::any_of(schema.get_ref<const Json::object_t&>(), is_direct)) &&
      std::ranges::count(parts_, &schema) == 0)
    parts_.push_back(&schema);
  if (const Json* reference = find_in(schema, "$ref")) add(resolve(*reference), depth + 1);
  if (const Json* others = find_in(schema, "allOf")) {
    if (!others->is_array()) throw fault(*others, "must be an array");
    for (const Json& other : *others) add(other, depth + 1);
  }
}

Subschemas Subschemas::with(const Json& schema) const {
  Subschemas more = *this;
  more.add(schema, 0);
  return more;
}

Subschemas Subschemas::with_branch(const Json& choice, const Json& branch) const {
  Subschemas more = with(branch);
  more.parts_.push_back(&choice);
  return more;
}

std::vector<const Json*> Subschemas::all(const char* keyword, Types expected) const {
  budget_->spend(std::ssize(parts_) / 2);
  std::vector<const Json*> found;
  for (const Json* part : parts_) {
    const Json* value = find_in(*part, keyword);
    if (value == nullptr) continue;
    if ((type_of(*value) & expected) == 0)
      throw fault(*value, fmt::format("cannot be this {}", value->type_name()));
    found.push_back(value);
  }
  return found;
}

bool Subschemas::has_any(std::initializer_list<const char*> keywords) const {
  return std::ranges::any_of(keywords, [&](const char* keyword) { return !all(keyword).empty(); });
}

Count Subschemas::count(const char* least, const char* most) const {
  const auto number = [&](const Json* value) {
    if (*value < 0) throw fault(*value, "cannot be negative");
    return static_cast<std::int64_t>(std::min<double>(value->get<double>(), kUnbounded));
  };
  Count count;
  for (const Json* value : all(least, kInteger)) count.least = std::max(count.least, number(value));
  for (const Json* value : all(most, kInteger)) count.most = std::min(count.most, number(value));
  return count;
}

const Json* Subschemas::open_choice() const {
  for (const char* keyword : {"anyOf", "oneOf"}) {
    for (const Json* choice : all(keyword, kArray)) {
      if (std::ranges::count(parts_, choice) == 0) return choice;
    }
  }
  return nullptr;
}

Types Subschemas::declared_types() const {
  Types types = std::ranges::any_of(parts_, &Json::is_boolean) ? 0 : kAnyType;
  // Zod writes a value that is left out in this way.
  for (const Json* negated : all("not")) {
    if (*negated == true || *negated == Json::object()) types = 0;
  }
  for (const Json* names : all("type", kString | kArray)) {
    Types named = 0;
    for (const Json& name : *names) {  // A string is a list of itself.
      const auto* found =
          std::ranges::find_if(kTypeNames, [&](const auto& type) { return name == type.first; });
      if (found == std::end(kTypeNames))
        throw fault(name, "must be object, array, string, number, integer, boolean or null");
      named |= found->second;
    }
    types &= named;
  }
  return types;
}

Types Subschemas::meant_types() const {
  const Types declared = declared_types();
  if (declared != kAnyType) return declared;
  const Types meant = (has_any({"properties", "required", "additionalProperties"}) ? kObject : 0) |
                      (has_any({"items", "prefixItems"}) ? kArray : 0);
  return meant != 0 ? meant : kAnyType;
}

std::optional<std::vector<const Json*>> Subschemas::values() const {
  std::optional<std::vector<const Json*>> values;
  const auto narrow = [&](std::vector<const Json*> allowed) {
    budget_->spend(std::ssize(allowed) * (values ? 1 + std::ssize(*values) / 16 : 1));
    for (const Json* value : allowed) {
      if (has_rounded_integer(*value)) throw fault(*value, "has a number of over 64 bits: make it a string");
    }
    if (!values) return void(values = std::move(allowed));
    std::erase_if(*values, [&](const Json* value) {
      return std::ranges::none_of(allowed, [&](const Json* other) { return *value == *other; });
    });
  };
  for (const Json* value : all("const")) narrow({value});
  for (const Json* list : all("enum", kArray)) {
    std::vector<const Json*> allowed;
    for (const Json& value : *list) allowed.push_back(&value);
    narrow(std::move(allowed));
  }
  if (values)
    std::erase_if(*values,
                  [types = declared_types()](const Json* value) { return (type_of(*value) & types) == 0; });
  return values;
}

std::vector<std::string_view> Subschemas::names() const {
  std::vector<std::string_view> names;
  std::set<std::string_view> seen;
  const auto note = [&](const std::string& name) {
    budget_->spend(1 + std::ssize(seen) / 64);  // Each is looked up in linear time.
    if (seen.insert(name).second) names.emplace_back(name);
  };
  for (const Json* properties : all("properties", kObject)) {
    for (const auto& entry : properties->get_ref<const Json::object_t&>()) note(entry.first);
  }
  for (const Json* required : all("required", kArray)) {
    for (const Json& name : *required) {
      if (!name.is_string()) throw fault(name, "must be a name");
      note(name.get_ref<const std::string&>());
    }
  }
  return names;
}

bool Subschemas::is_required(std::string_view name) const {
  const auto is_it = [&](const Json& item) {
    return item.is_string() && item.get_ref<const std::string&>() == name;
  };
  return std::ranges::any_of(all("required", kArray), [&](const Json* required) {
    return std::any_of(required->begin(), required->end(), is_it);
  });
}

Subschemas Subschemas::member(std::optional<std::string_view> name) const {
  Subschemas member = none();
  for (const Json* part : parts_) {
    const Json* properties = find_in(*part, "properties");
    const Json* schema = name && properties != nullptr ? find_in(*properties, *name) : nullptr;
    // Names that are not declared are made to match its first pattern.
    const Json* patterns = find_in(*part, "patternProperties");
    if (!name && patterns != nullptr && !patterns->empty()) schema = &*patterns->begin();
    if (schema == nullptr) schema = find_in(*part, "additionalProperties");
    if (schema != nullptr) member.add(*schema, 0);
  }
  return member;
}

bool Subschemas::is_closed() const {
  if (has_any({"additionalProperties", "patternProperties"})) return member({}).declared_types() == 0;
  return has_any({"properties"});
}

std::int64_t Subschemas::tuple_size() const {
  all("prefixItems", kArray);
  std::size_t size = 0;
  for (const Json* part : parts_) {
    if (const Json* tuple = tuple_in(*part)) size = std::max(size, tuple->size());
  }
  return static_cast<std::int64_t>(size);
}

Subschemas Subschemas::item(std::int64_t index) const {
  Subschemas item = none();
  for (const Json* part : parts_) {
    const Json* tuple = tuple_in(*part);
    const Json* schema = find_in(*part, "items");
    if (tuple != nullptr && tuple == schema) schema = find_in(*part, "additionalItems");
    if (tuple != nullptr && std::cmp_less(index, tuple->size())) schema = &(*tuple)[index];
    if (schema != nullptr) item.add(*schema, 0);
  }
  return item;
}

bool Subschemas::excludes(const Subschemas& others, int depth) const {
  if (excludes_as_a_whole(others, depth)) return true;
  const Json* own = open_choice();
  const Json* choice = own != nullptr ? own : others.open_choice();
  if (choice == nullptr || depth == kDeepestProof) return false;
  return std::all_of(choice->begin(), choice->end(), [&](const Json& branch) {
    return own != nullptr ? with_branch(*choice, branch).excludes(others, depth + 1)
                          : excludes(others.with_branch(*choice, branch), depth + 1);
  });
}

bool Subschemas::excludes_as_a_whole(const Subschemas& others, int depth) const {
  budget_->spend(1);
  const bool settled = open_choice() == nullptr;
  const Types admitted = others.declared_types();
  if (const auto own = values()) {
    Subschemas both = *this;
    both.parts_.insert(both.parts_.end(), others.parts_.begin(), others.parts_.end());
    return both.values()->empty();
  }
  const Types shared = (settled ? meant_types() : declared_types()) & admitted;
  if (const auto theirs = others.values())
    return std::ranges::none_of(*theirs, [&](const Json* value) { return (type_of(*value) & shared) != 0; });
  if (shared != kObject || depth == kDeepestProof) return shared == 0;

  const std::vector<std::string_view> own = names();
  const auto tells_apart = [&](std::string_view name) {
    return (is_required(name) || others.is_required(name)) &&
           member(name).excludes(others.member(name), depth + 1);
  };
  const auto is_lacking = [&](std::string_view name) {
    return others.is_required(name) && std::ranges::count(own, name) == 0;
  };
  return std::ranges::any_of(own, tells_apart) ||
         (settled && is_closed() && std::ranges::any_of(others.names(), is_lacking));
}

}  // namespace longreach::grammar
