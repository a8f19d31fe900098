#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/text/jinja/lexer.h"
#include "models/text/jinja/syntax.h"

namespace longreach::models::jinja {

// A cursor over a template's lexemes, and Jinja's grammar of expressions. Its errors leave the line to the
// caller.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes);

  const Lexeme& peek(std::size_t ahead = 0) const;
  const Lexeme& take();
  // A word is a name or a symbol.
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string name();
  [[noreturn]] void unexpected(std::string_view expected) const;

  Expression literal(Value value) const;
  // From the loosest binding to the tightest: "a, b", "a if b else c" and "a or b".
  Expression tuple();
  Expression conditional();
  Expression disjunction();
  // One filter, whose name is next.
  Expression filter(Expression input);

 private:
  template <typename... Operands>
  Expression node(Expression::Type type, std::string name, Operands... operands) const;

  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(int precedence);
  Expression unary();
  Expression filtered(Expression input);
  Expression test(Expression input);
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression primary();
  Expression number();
  Expression collection(Expression::Type type, std::string_view close);
  Expression with_arguments(Expression call);

  std::vector<Lexeme> lexemes_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace longreach::models::jinja
