#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/ebnf.h"

// Reads a JSON Schema: what its references and combinations ask of one value.
namespace longreach::grammar {

// It keeps the order of properties, in which they are written.
using Json = nlohmann::ordered_json;

// Throws std::invalid_argument, with a clause on why, unless it is a JSON object within the limits.
Json parse_schema(std::string_view text);

// A bit for each. A number is an integer or a fraction.
using Types = unsigned;
inline constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32,
                       kObject = 64;
inline constexpr Types kAnyType = 127;

Types type_of(const Json& value);

// The subschemas that a value must satisfy together. The root and the budget must outlive it. Each function
// throws std::invalid_argument for a keyword that is malformed.
class Subschemas {
 public:
  Subschemas(const Json& root, Ebnf& budget) : root_(&root), budget_(&budget) {}

  // With what it refers to, and all of its allOf.
  Subschemas with(const Json& schema) const;
  // Of one branch of open_choice().
  Subschemas with_branch(const Json& choice, const Json& branch) const;
  Subschemas none() const { return {*root_, *budget_}; }

  // The value of that keyword in each that has it, which must be of those types.
  std::vector<const Json*> all(const char* keyword, Types expected = kAnyType) const;
  // Their tightest, as of minItems and maxItems.
  Count count(const char* least, const char* most) const;

  // An anyOf or a oneOf of which no branch is taken yet.
  const Json* open_choice() const;
  Types declared_types() const;
  // Where no type is declared, keywords such as `properties` say which is meant.
  Types meant_types() const;
  // All that const, enum and type leave, if there is either of the first two.
  std::optional<std::vector<const Json*>> values() const;

  // Those that `properties` or `required` name, in order.
  std::vector<std::string_view> names() const;
  bool is_required(std::string_view name) const;
  // Without a name, of any that is not among those.
  Subschemas member(std::optional<std::string_view> name) const;
  // Whether an object is written with its names() alone. Beside `properties`, others must be asked for.
  bool is_closed() const;
  std::int64_t tuple_size() const;
  Subschemas item(std::int64_t index) const;

  // Whether it is sure that nothing which is written for these satisfies the others.
  bool excludes(const Subschemas& others, int depth = 0) const;

  // The JSON Pointer of a value within the root.
  std::string locate(const Json& value) const;
  std::invalid_argument fault(const Json& value, std::string_view what) const;

  bool operator<(const Subschemas& other) const { return parts_ < other.parts_; }

 private:
  void add(const Json& schema, int depth);
  const Json& resolve(const Json& reference) const;
  // Without going into the branches of a choice.
  bool excludes_as_a_whole(const Subschemas& others, int depth) const;
  bool has_any(std::initializer_list<const char*> keywords) const;

  const Json* root_;
  Ebnf* budget_;
  std::vector<const Json*> parts_;  // Objects, `false`, and the arrays of the choices that are made.
};

}  // namespace longreach::grammar
