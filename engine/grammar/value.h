#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/grammar/ebnf.h"
#include "engine/grammar/schema.h"

// The grammar of the values that a schema allows. XGrammar's own converter is not used, as it lets through
// what the schema forbids: keywords beside a $ref, control characters in a string of bounded length.
namespace longreach::grammar {

enum class Syntax : std::uint8_t {
  kJson,
  kGemma,     // JSON without white space, with bare names, and strings between markers.
  kXml,       // Qwen's <parameter=NAME> for each member of an object.
  kXmlValue,  // Within one of those: JSON, but a string is bare.
};

struct WrittenValue {
  Expression expression;
  // The first few keywords that the grammar does not keep to, each as a clause.
  std::vector<std::string> unenforced;
};

// Throws std::invalid_argument, with a clause on why, if the schema is malformed or nothing satisfies it.
WrittenValue write_value(Ebnf& ebnf, const Json& schema, Syntax syntax, bool only_objects);

// Between the tokens of JSON: nothing, a space, or a line break and an indent. So no model can pad for ever.
Expression white_space(Ebnf& ebnf);

}  // namespace longreach::grammar
