#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/jinja/value.h"

namespace longreach::models::jinja {

struct Expression {
  enum class Type : std::uint8_t {
    kLiteral,      // value
    kVariable,     // name
    kList,         // the items
    kTuple,        // the items
    kDict,         // key, item, key, item...
    kSubscript,    // object, key
    kSlice,        // object, start, stop, step
    kNot,          // operand
    kAnd,          // left, right
    kOr,           // left, right
    kArithmetic,   // left, right; name is the operator
    kComparison,   // two or more operands; labels are the operators between them
    kConditional,  // condition, then, else
    kCall,         // the arguments of the function called name; labels name the last of them
    kMethod,       // as kCall, after the object
    kFilter,       // as kCall, after the input
    kTest,         // as kCall, after the input
    kCapture,      // what the body of the enclosing set or filter tag writes
  };

  Type type = Type::kLiteral;
  int line = 0;
  int height = 1;
  Value value;
  std::string name;
  std::vector<Expression> operands;
  std::vector<std::string> labels;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Type : std::uint8_t {
    kPrint,         // the expression; a block is its capture
    kIf,            // a condition for each block
    kFor,           // names; the iterable and the condition; the body and the else block
    kSet,           // names; the expression; a block is its capture
    kSetAttribute,  // as kSet, but the names are a namespace and its attribute
    kMacro,         // its name and its parameters; a default for each; the body
    kScope,         // the body
    kBreak,
    kContinue,
  };

  Type type = Type::kPrint;
  std::vector<std::string> names;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

// Throws Error, with the line.
Block parse(std::string_view source);

}  // namespace longreach::models::jinja
