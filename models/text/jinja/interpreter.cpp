#include "models/text/jinja/interpreter.h"

#include <fmt/core.h>

#include <array>
#include <map>
#include <memory>
#include <utility>

#include "models/text/jinja/builtins.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/operators.h"
#include "models/text/jinja/printing.h"

namespace longreach::models::jinja {

// The variables of the template, of one call of a macro, or of one turn of a loop.
struct Scope {
  std::shared_ptr<const Scope> outer;
  std::map<std::string_view, Value> variables;
  Lease lease;

  void set(std::string_view name, Value value) {
    constexpr std::int64_t kNodeBytes = 96;
    if (variables.insert_or_assign(name, std::move(value)).second) lease.grow(kNodeBytes);
  }
};

struct Function {
  const Statement* macro = nullptr;  // null for a built-in
  std::weak_ptr<const Scope> home;   // weak, since that scope holds the macro
  std::string_view name;
};

namespace {

using ScopePtr = std::shared_ptr<Scope>;

enum class Flow : std::uint8_t { kNext, kBreak, kContinue };

ScopePtr inside(std::shared_ptr<const Scope> outer) {
  Budget::spend_steps(1);
  auto scope = std::make_shared<Scope>();
  scope->outer = std::move(outer);
  return scope;
}

Value lookup(std::string_view name, const Scope* scope) {
  for (; scope != nullptr; scope = scope->outer.get()) {
    Budget::spend_bytes(name.size() + sizeof(Value));
    if (const auto found = scope->variables.find(name); found != scope->variables.end()) return found->second;
  }
  return is_global(name) ? Value(std::make_shared<const Function>(Function{.name = name})) : Value();
}

void assign(const std::vector<std::string>& names, const Value& value, Scope& scope) {
  Budget::spend_steps(names.size());
  if (names.size() == 1) return scope.set(names[0], value);
  const Value parts = value.iterable();
  if (parts.elements().size() != names.size()) {
    throw Error(fmt::format("expected {} values to unpack, found {}", names.size(), parts.elements().size()));
  }
  for (std::size_t i = 0; i < names.size(); ++i) scope.set(names[i], parts.elements()[i]);
}

using LoopFields = std::array<Value, 9>;

Value loop_variable(const LoopFields& keys, std::span<const Value> items, std::int64_t i) {
  const std::int64_t size = std::ssize(items);
  const LoopFields values = {Value::integer(i),
                             Value::boolean(i == size - 1),
                             Value::boolean(i == 0),
                             Value::integer(i + 1),
                             Value::integer(size),
                             Value::integer(size - i),
                             Value::integer(size - i - 1),
                             i > 0 ? items[i - 1] : Value(),
                             i + 1 < size ? items[i + 1] : Value()};
  return {Kind::kDict, Collection(keys, values)};
}

std::int64_t input_bytes(const Collection& collection) {
  std::int64_t bytes = 0;
  for (const Value& item : collection.items()) {
    bytes += kStepBytes;
    if (item.is(Kind::kString)) bytes += item.text().size();
    if (item.is_collection()) bytes += input_bytes(item.collection());
  }
  return bytes;
}

class Interpreter {
 public:
  explicit Interpreter(std::time_t now) : now_(now) {}
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter() {
    for (const Value& made : namespaces_) made.attributes().clear();
  }

  Text run(const Block& program, const Collection& variables) {
    try {
      const ScopePtr scope = inside(nullptr);
      for (std::size_t i = 0; i < variables.keys().size(); ++i) {
        scope->set(variables.keys()[i].text().view(), variables.items()[i]);
      }
      return output_of(program, scope);
    } catch (const Error& error) {
      throw Error(fmt::format("line {}: {}", line_, error.what()));
    }
  }

 private:
  Text output_of(const Block& block, const ScopePtr& scope) {
    Text out;
    execute(block, scope, out);
    return out;
  }

  Flow execute(const Block& block, const ScopePtr& scope, Text& out) {
    const Level level(depth_, kMaxRecursion);
    for (const Statement& statement : block) {
      Budget::spend_steps(1);
      if (const Flow flow = execute(statement, scope, out); flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

  Flow execute(const Statement& statement, const ScopePtr& scope, Text& out) {
    using enum Statement::Type;
    switch (statement.type) {
      case kPrint:
        print(value_of(statement, scope), out);
        break;
      case kIf:
        for (std::size_t i = 0; i < statement.blocks.size(); ++i) {
          if (evaluate(statement.expressions[i], *scope).truthy())
            return execute(statement.blocks[i], scope, out);
        }
        break;
      case kFor:
        return loop(statement, scope, out);
      case kSet:
        assign(statement.names, value_of(statement, scope), *scope);
        break;
      case kSetAttribute: {
        Value value = value_of(statement, scope);
        lookup(statement.names[0], scope.get())
            .attributes()
            .set(Value::markup(statement.names[1]), std::move(value));
        break;
      }
      case kMacro:
        scope->set(statement.names[0],
                   Value(std::make_shared<const Function>(Function{&statement, scope, statement.names[0]})));
        break;
      case kScope:
        return execute(statement.blocks[0], inside(scope), out);
      case kBreak:
        return Flow::kBreak;
      case kContinue:
        return Flow::kContinue;
    }
    return Flow::kNext;
  }

  Value value_of(const Statement& statement, const ScopePtr& scope) {
    // A capture is the innermost input of its filters, so it is taken before any other tag can run.
    if (!statement.blocks.empty()) capture_ = Value(output_of(statement.blocks[0], inside(scope)));
    return evaluate(statement.expressions[0], *scope);
  }

  Flow loop(const Statement& statement, const ScopePtr& scope, Text& out) {
    Value source = evaluate(statement.expressions[0], *scope).iterable();
    if (statement.expressions.size() > 1) {
      const ScopePtr trial = inside(scope);
      Collection kept;
      for (const Value& item : source.elements()) {
        assign(statement.names, item, *trial);
        if (evaluate(statement.expressions[1], *trial).truthy()) kept.push(item);
      }
      source = Value(Kind::kList, std::move(kept));
    }
    const std::span<const Value> items = source.elements();
    if (items.empty() && statement.blocks.size() > 1) return execute(statement.blocks[1], inside(scope), out);
    for (std::int64_t i = 0; i < std::ssize(items); ++i) {
      const ScopePtr turn = inside(scope);
      assign(statement.names, items[i], *turn);
      turn->set("loop", loop_variable(loop_keys_, items, i));
      if (execute(statement.blocks[0], turn, out) == Flow::kBreak) break;
    }
    return Flow::kNext;
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    using enum Expression::Type;
    const Level level(depth_, kMaxRecursion);
    line_ = expression.line;
    Budget::spend_steps(1);
    const auto operand = [&](std::size_t i) { return evaluate(expression.operands[i], scope); };
    switch (expression.type) {
      case kLiteral:
        return expression.value;
      case kVariable:
        return lookup(expression.name, &scope);
      case kCapture:
        return std::exchange(capture_, {});
      case kNot:
        return Value::boolean(!operand(0).truthy());
      case kConditional:
        return operand(operand(0).truthy() ? 1 : 2);
      case kAnd:
      case kOr: {
        const Value left = operand(0);
        return left.truthy() == (expression.type == kAnd) ? operand(1) : left;
      }
      case kComparison: {
        Value left = operand(0);
        for (std::size_t i = 0; i < expression.labels.size(); ++i) {
          Value right = operand(i + 1);
          if (!compare(expression.labels[i], left, right)) return Value::boolean(false);
          left = std::move(right);
        }
        return Value::boolean(true);
      }
      default: {
        std::vector<Value> operands;
        operands.reserve(expression.operands.size());
        Lease lease;
        lease.grow(operands.capacity() * sizeof(Value));
        for (std::size_t i = 0; i < expression.operands.size(); ++i) operands.push_back(operand(i));
        line_ = expression.line;
        return apply(expression, operands, scope);
      }
    }
  }

  // The expressions that need all of their operands.
  Value apply(const Expression& expression, std::span<const Value> operands, const Scope& scope) {
    using enum Expression::Type;
    const auto arguments = [&](std::size_t first) {
      const std::size_t named = operands.size() - expression.labels.size();
      Arguments result{expression.name, {operands.begin() + first, operands.begin() + named}};
      for (std::size_t i = named; i < operands.size(); ++i)
        result.named.emplace_back(expression.labels[i - named], operands[i]);
      return result;
    };
    switch (expression.type) {
      case kSubscript:
        return subscript(operands[0], operands[1]);
      case kSlice:
        return slice(operands[0], operands[1], operands[2], operands[3]);
      case kArithmetic:
        return arithmetic(expression.name, operands[0], operands[1]);
      case kCall:
        return call(lookup(expression.name, &scope), arguments(0));
      case kMethod:
        return call_method(operands[0], arguments(1));
      case kFilter:
        return call_filter(operands[0], arguments(1));
      case kTest:
        return Value::boolean(call_test(operands[0], arguments(1)));
      case kDict: {
        Collection dict;
        for (std::size_t i = 0; i < operands.size(); i += 2) dict.set(operands[i], operands[i + 1]);
        return {Kind::kDict, std::move(dict)};
      }
      default:
        return {expression.type == kList ? Kind::kList : Kind::kTuple, Collection({}, operands)};
    }
  }

  Value call(const Value& callee, Arguments arguments) {
    if (callee.defined()) arguments.callee = callee.function().name;
    if (!callee.defined() || callee.function().macro == nullptr) {
      Value result = call_global(arguments, now_);
      if (result.is(Kind::kNamespace)) namespaces_.push_back(result);
      return result;
    }

    const Statement& macro = *callee.function().macro;
    const ScopePtr scope = inside(callee.function().home.lock());
    if (scope->outer == nullptr)
      throw Error(fmt::format("'{}' is called outside its scope", arguments.callee));
    const std::vector<std::string_view> parameters(macro.names.begin() + 1, macro.names.end());
    std::vector<Value> values(parameters.size());
    arguments.bind_to(parameters, values);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      bool passed = i < arguments.positional.size();
      for (const auto& named : arguments.named) passed = passed || named.first == parameters[i];
      scope->set(parameters[i], passed ? values[i] : evaluate(macro.expressions[i], *scope));
    }
    return Value(output_of(macro.blocks[0], scope));
  }

  const LoopFields loop_keys_ = {
      Value::markup("index0"),    Value::markup("last"),     Value::markup("first"),
      Value::markup("index"),     Value::markup("length"),   Value::markup("revindex"),
      Value::markup("revindex0"), Value::markup("previtem"), Value::markup("nextitem")};
  std::time_t now_;
  Value capture_;
  std::vector<Value> namespaces_;  // All that it has made, since they may hold each other.
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

std::vector<Segment> render(const Block& program, const Collection& variables, std::time_t now) {
  Budget budget(input_bytes(variables));
  const Text out = Interpreter(now).run(program, variables);
  budget.check_output(out.size());
  return out.segments();
}

}  // namespace longreach::models::jinja
