#include <fmt/core.h>

#include <utility>

#include "models/text/jinja/error.h"
#include "models/text/jinja/expression_parser.h"
#include "models/text/jinja/syntax.h"

namespace longreach::models::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : in_(lex(source)) {}

  Block run() {
    try {
      Block block = statements(false);
      if (in_.accept("{%")) throw Error(fmt::format("'{}' has no opening tag", in_.peek().text));
      return block;
    } catch (const Error& error) {
      throw Error(fmt::format("line {}: {}", in_.peek().line, error.what()));
    }
  }

 private:
  bool at_end_of_block() const {
    if (!in_.at("{%")) return in_.peek().type == Lexeme::Type::kEnd;
    return in_.at("elif", 1) || in_.at("else", 1) || in_.peek(1).text.starts_with("end");
  }

  Block statements(bool in_loop) {
    const Level level(depth_, kMaxNesting);
    Block block;
    while (!at_end_of_block()) {
      if (in_.accept("{%")) {
        block.push_back(tag(in_loop));
        in_.expect("%}");
      } else if (in_.accept("{{")) {
        block.emplace_back().expressions.push_back(in_.tuple());
        in_.expect("}}");
      } else {
        block.emplace_back().expressions.push_back(in_.literal(Value::markup(in_.take().text)));
      }
    }
    return block;
  }

  // From the end of one tag to the name of the next one that belongs to the same statement.
  void body(Statement& statement, bool in_loop) {
    in_.expect("%}");
    statement.blocks.push_back(statements(in_loop));
    in_.accept("{%");
  }

  Statement tag(bool in_loop) {
    const std::string name = in_.name();
    if (name == "if") return if_tag(in_loop);
    if (name == "for") return for_tag(in_loop);
    if (name == "set") return set_tag();
    if (name == "macro") return macro_tag();
    if (name == "filter") return captured({Statement::Type::kPrint}, in_.filter(capture()), "endfilter");
    if (name == "generation") {  // marks the assistant's words for training, and writes its body
      Statement statement{Statement::Type::kScope};
      body(statement, false);
      in_.expect("endgeneration");
      return statement;
    }
    if (name != "break" && name != "continue") throw Error(fmt::format("unknown tag '{}'", name));
    if (!in_loop) throw Error(fmt::format("'{}' is outside a loop", name));
    return {name == "break" ? Statement::Type::kBreak : Statement::Type::kContinue};
  }

  Statement if_tag(bool in_loop) {
    Statement statement{Statement::Type::kIf};
    do {
      statement.expressions.push_back(in_.tuple());
      body(statement, in_loop);
    } while (in_.accept("elif"));
    if (in_.accept("else")) {
      statement.expressions.push_back(in_.literal(Value::boolean(true)));
      body(statement, in_loop);
    }
    in_.expect("endif");
    return statement;
  }

  Statement for_tag(bool in_loop) {
    Statement statement{Statement::Type::kFor, targets()};
    in_.expect("in");
    statement.expressions.push_back(in_.disjunction());
    if (in_.accept("if")) statement.expressions.push_back(in_.conditional());
    body(statement, true);
    if (in_.accept("else")) body(statement, in_loop);
    in_.expect("endfor");
    return statement;
  }

  Statement set_tag() {
    Statement statement{Statement::Type::kSet, targets()};
    if (statement.names.size() == 1 && in_.accept(".")) {
      statement.type = Statement::Type::kSetAttribute;
      statement.names.push_back(in_.name());
    }
    if (!in_.accept("=")) return captured(std::move(statement), capture(), "endset");
    statement.expressions.push_back(in_.tuple());
    return statement;
  }

  Statement macro_tag() {
    Statement statement{Statement::Type::kMacro, {in_.name()}};
    in_.expect("(");
    while (!in_.at(")")) {
      statement.names.push_back(in_.name());
      statement.expressions.push_back(in_.accept("=") ? in_.conditional() : in_.literal({}));
      if (!in_.accept(",")) break;
    }
    in_.expect(")");
    body(statement, false);
    in_.expect("endmacro");
    return statement;
  }

  Expression capture() const { return {.type = Expression::Type::kCapture, .line = in_.peek().line}; }

  Statement captured(Statement statement, Expression value, std::string_view end_tag) {
    while (in_.accept("|")) value = in_.filter(std::move(value));
    statement.expressions.push_back(std::move(value));
    body(statement, false);
    in_.expect(end_tag);
    return statement;
  }

  std::vector<std::string> targets() {
    const bool bracketed = in_.accept("(");
    std::vector<std::string> names = {in_.name()};
    while (in_.accept(",")) names.push_back(in_.name());
    if (bracketed) in_.expect(")");
    return names;
  }

  ExpressionParser in_;
  int depth_ = 0;
};

}  // namespace

Block parse(std::string_view source) {
  if (std::ssize(source) > kMaxSourceBytes)
    throw Error(fmt::format("it is longer than {} MiB", kMaxSourceBytes >> 20));
  return StatementParser(source).run();
}

}  // namespace longreach::models::jinja
