#include "models/text/jinja/expression_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "models/text/jinja/error.h"

namespace longreach::models::jinja {
namespace {

using Type = Expression::Type;

constexpr int kTightestArithmetic = 3;

int precedence_of(const Lexeme& lexeme) {
  if (lexeme.type != Lexeme::Type::kSymbol) return 0;
  const std::string_view symbol = lexeme.text;
  if (symbol == "+" || symbol == "-") return 1;
  if (symbol == "~") return 2;
  return symbol == "*" || symbol == "/" || symbol == "//" || symbol == "%" ? kTightestArithmetic : 0;
}

// A chain such as a + b + c grows the tree without any recursion in the parser, so heights are checked too.
void attach(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  check_depth(parent.height, kMaxNesting);
  parent.operands.push_back(std::move(operand));
}

}  // namespace

ExpressionParser::ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

const Lexeme& ExpressionParser::peek(std::size_t ahead) const {
  return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::take() {
  const Lexeme& lexeme = peek();
  ++next_;
  return lexeme;
}

bool ExpressionParser::at(std::string_view word, std::size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.type == Lexeme::Type::kName || lexeme.type == Lexeme::Type::kSymbol) && lexeme.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!at(word)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) unexpected(fmt::format("'{}'", word));
}

std::string ExpressionParser::name() {
  if (peek().type != Lexeme::Type::kName) unexpected("a name");
  return take().text;
}

void ExpressionParser::unexpected(std::string_view expected) const {
  if (peek().type == Lexeme::Type::kEnd) {
    throw Error(fmt::format("expected {}, found the end of the template", expected));
  }
  throw Error(fmt::format("expected {}, found '{}'", expected, peek().text));
}

Expression ExpressionParser::literal(Value value) const {
  return {.line = peek().line, .value = std::move(value)};
}

template <typename... Operands>
Expression ExpressionParser::node(Type type, std::string name, Operands... operands) const {
  Expression result{.type = type, .line = peek().line, .name = std::move(name)};
  (attach(result, std::move(operands)), ...);
  return result;
}

Expression ExpressionParser::tuple() {
  Expression first = conditional();
  if (!at(",")) return first;
  Expression result = node(Type::kTuple, "", std::move(first));
  while (accept(",") && !at(")") && !at("%}") && !at("}}")) attach(result, conditional());
  return result;
}

Expression ExpressionParser::conditional() {
  const Level level(depth_, kMaxNesting);
  Expression result = disjunction();
  while (accept("if")) {
    Expression condition = disjunction();
    Expression otherwise = accept("else") ? conditional() : literal({});
    result = node(Type::kConditional, "", std::move(condition), std::move(result), std::move(otherwise));
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (accept("or")) left = node(Type::kOr, "", std::move(left), conjunction());
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (accept("and")) left = node(Type::kAnd, "", std::move(left), negation());
  return left;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Level level(depth_, kMaxNesting);
  return node(Type::kNot, "", negation());
}

Expression ExpressionParser::comparison() {
  std::vector<std::string> symbols;
  std::vector<Expression> operands;
  for (;;) {
    operands.push_back(arithmetic(1));
    if (at("==") || at("!=") || at("<") || at("<=") || at(">") || at(">=") || at("in")) {
      symbols.push_back(take().text);
    } else if (accept("not")) {
      expect("in");
      symbols.emplace_back("not in");
    } else {
      break;
    }
  }
  if (symbols.empty()) return std::move(operands[0]);
  Expression result = node(Type::kComparison, "");
  result.labels = std::move(symbols);
  for (Expression& operand : operands) attach(result, std::move(operand));
  return result;
}

Expression ExpressionParser::arithmetic(int precedence) {
  if (precedence > kTightestArithmetic) return filtered(unary());
  Expression left = arithmetic(precedence + 1);
  while (precedence_of(peek()) == precedence) {
    const std::string& symbol = take().text;
    left = node(Type::kArithmetic, symbol, std::move(left), arithmetic(precedence + 1));
  }
  return left;
}

Expression ExpressionParser::unary() {
  if (!at("-") && !at("+")) return postfix(primary());
  const Level level(depth_, kMaxNesting);
  const std::string& sign = take().text;
  return node(Type::kArithmetic, sign, literal(Value::integer(0)), unary());
}

Expression ExpressionParser::filtered(Expression input) {
  while (at("|") || at("is")) input = take().text == "|" ? filter(std::move(input)) : test(std::move(input));
  return input;
}

Expression ExpressionParser::filter(Expression input) {
  return with_arguments(node(Type::kFilter, name(), std::move(input)));
}

Expression ExpressionParser::test(Expression input) {
  const bool negated = accept("not");
  Expression result = node(Type::kTest, name(), std::move(input));
  const bool keyword = at("and") || at("or") || at("if") || at("else") || at("is");
  if (at("[") || at("{") || (peek().type != Lexeme::Type::kSymbol && !keyword)) {
    attach(result, postfix(primary()));  // as in "x is divisibleby 3"
  } else {
    result = with_arguments(std::move(result));
  }
  if (negated) result = node(Type::kNot, "", std::move(result));
  return result;
}

Expression ExpressionParser::postfix(Expression object) {
  while (at("[") || at(".")) {
    if (take().text == "[") {
      object = subscript(std::move(object));
    } else if (at("(", 1)) {
      object = with_arguments(node(Type::kMethod, name(), std::move(object)));
    } else {
      Expression key = peek().type == Lexeme::Type::kNumber ? number() : literal(Value::markup(name()));
      object = node(Type::kSubscript, "", std::move(object), std::move(key));
    }
  }
  return object;
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] { return at(":") || at("]") ? literal({}) : conditional(); };
  Expression result = node(Type::kSubscript, "", std::move(object), at(":") ? literal({}) : conditional());
  if (accept(":")) {
    result.type = Type::kSlice;
    attach(result, bound());
    attach(result, accept(":") ? bound() : literal({}));
  }
  expect("]");
  return result;
}

Expression ExpressionParser::primary() {
  if (peek().type == Lexeme::Type::kNumber) return number();
  if (peek().type == Lexeme::Type::kString) {
    std::string text;
    while (peek().type == Lexeme::Type::kString) text += take().text;
    return literal(Value::markup(text));
  }
  if (accept("true") || accept("True")) return literal(Value::boolean(true));
  if (accept("false") || accept("False")) return literal(Value::boolean(false));
  if (accept("none") || accept("None")) return literal(Value::none());
  if (peek().type == Lexeme::Type::kName) {
    const Type type = at("(", 1) ? Type::kCall : Type::kVariable;
    return with_arguments(node(type, name()));
  }
  if (accept("[")) return collection(Type::kList, "]");
  if (accept("{")) return collection(Type::kDict, "}");
  if (!accept("(")) unexpected("an expression");
  Expression inner = at(")") ? node(Type::kTuple, "") : tuple();
  expect(")");
  return inner;
}

Expression ExpressionParser::number() {
  const std::string& digits = peek().text;
  const bool whole = digits.find_first_of(".eE") == std::string::npos;
  const char* end = digits.data() + digits.size();
  std::int64_t integer = 0;
  double real = 0;
  const auto parsed =
      whole ? std::from_chars(digits.data(), end, integer) : std::from_chars(digits.data(), end, real);
  if (parsed.ec != std::errc()) unexpected("a number that fits in 64 bits");
  take();
  return literal(whole ? Value::integer(integer) : Value::real(real));
}

Expression ExpressionParser::collection(Type type, std::string_view close) {
  Expression result = node(type, "");
  while (!at(close)) {
    attach(result, conditional());
    if (type == Type::kDict) {
      expect(":");
      attach(result, conditional());
    }
    if (!accept(",")) break;
  }
  expect(close);
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  if (!accept("(")) return call;
  while (!at(")")) {
    if (at("=", 1) || !call.labels.empty()) {
      call.labels.push_back(name());
      expect("=");
    }
    attach(call, conditional());
    if (!accept(",")) break;
  }
  expect(")");
  return call;
}

}  // namespace longreach::models::jinja
