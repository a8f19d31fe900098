#include "models/text/jinja/builtins.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <string>

#include "models/text/jinja/error.h"
#include "models/text/jinja/operators.h"
#include "models/text/jinja/printing.h"
#include "models/text/jinja/strings.h"

namespace longreach::models::jinja {
namespace {

[[noreturn]] void unknown_method(const Value& object, std::string_view name) {
  throw Error(fmt::format("unknown method '{}' of {}", name, object.kind_name()));
}

std::int64_t limit(const Value& count) { return count.given() ? count.as_integer() : -1; }

bool has_affix(std::string_view text, const Value& affix, Ends end) {
  Budget::spend_steps(1);
  if (affix.is(Kind::kTuple)) {
    return std::ranges::any_of(affix.elements(), [&](const Value& one) { return has_affix(text, one, end); });
  }
  const std::string_view bytes = affix.text().view();
  Budget::spend_bytes(bytes.size());
  return end == Ends::kLeft ? text.starts_with(bytes) : text.ends_with(bytes);
}

Value string_method(const Value& object, const Arguments& arguments) {
  const std::string_view name = arguments.callee;
  const Text& text = object.text();
  if (name == "strip") return strip(text, arguments.bind("chars")[0], Ends::kBoth);
  if (name == "lstrip") return strip(text, arguments.bind("chars")[0], Ends::kLeft);
  if (name == "rstrip") return strip(text, arguments.bind("chars")[0], Ends::kRight);
  if (name == "startswith" || name == "endswith") {
    const Ends end = name == "startswith" ? Ends::kLeft : Ends::kRight;
    return Value::boolean(has_affix(text.view(), arguments.bind("affix")[0], end));
  }
  if (name == "split") {
    const auto [separator, count] = arguments.bind("sep", "maxsplit");
    return split(text, separator, limit(count));
  }
  if (name == "find") {
    const std::size_t match = text.find(arguments.bind("sub")[0].text().view());
    return Value::integer(match == std::string::npos ? -1 : text.slice(0, match).characters());
  }
  if (name == "join") return call_filter(arguments.bind("iterable")[0], {name, {object}});
  if (name == "format") return fill(text, arguments.positional);
  if (name == "replace" || name == "lower" || name == "upper" || name == "capitalize" || name == "title") {
    return call_filter(object, arguments);
  }
  unknown_method(object, name);
}

Value dict_method(const Value& object, const Arguments& arguments) {
  const std::string_view name = arguments.callee;
  const Collection& dict = object.collection();
  if (name == "get") {
    const auto [key, otherwise] = arguments.bind("key", "default");
    if (const Value* item = dict.find(key)) return *item;
    return arguments.positional.size() > 1 || otherwise.defined() ? otherwise : Value::none();
  }
  if (name != "items" && name != "keys" && name != "values") unknown_method(object, name);
  arguments.bind();
  if (name == "items") return entries(object);
  return {Kind::kList, Collection({}, name == "keys" ? dict.keys() : dict.items())};
}

Value range(const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind("start", "stop", "step");
  const std::int64_t stop = (second.defined() ? second : first).as_integer();
  const std::int64_t step = third.defined() ? third.as_integer() : 1;
  if (step == 0) throw Error("a range cannot have a step of zero");
  Collection numbers;
  for (std::int64_t i = second.defined() ? first.as_integer() : 0; step > 0 ? i < stop : i > stop;) {
    numbers.push(Value::integer(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return {Kind::kList, std::move(numbers)};
}

Value mapping(Kind kind, const Arguments& arguments) {
  Collection result;
  for (const Value& source : arguments.positional) {
    const Value pairs = source.is(Kind::kDict) ? entries(source) : source;
    for (const Value& pair : pairs.elements()) {
      if (pair.elements().size() != 2) throw Error("a dict is made from pairs");
      result.set(pair.elements()[0], pair.elements()[1]);
    }
  }
  for (const auto& [name, item] : arguments.named) result.set(Value::markup(name), item);
  return {kind, std::move(result)};
}

Value strftime_now(const Text& format, std::time_t now) {
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> buffer{};
  Budget::spend_bytes(buffer.size() + format.size());
  const std::string pattern(format.view());
  const std::size_t size = std::strftime(buffer.data(), buffer.size(), pattern.c_str(), &local);
  if (size == 0 && !pattern.empty()) throw Error("the format of a date is too long");
  return Value(Text({buffer.data(), size}, format.all_markup()));
}

std::string_view comparison_named(std::string_view name) {
  if (name == "eq" || name == "equalto" || name == "==") return "==";
  if (name == "ne" || name == "!=") return "!=";
  if (name == "lt" || name == "lessthan" || name == "<") return "<";
  if (name == "gt" || name == "greaterthan" || name == ">") return ">";
  if (name == "le" || name == "<=") return "<=";
  if (name == "ge" || name == ">=") return ">=";
  return name == "in" ? name : "";
}

}  // namespace

void Arguments::bind_to(std::span<const std::string_view> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) throw Error(fmt::format("too many arguments for '{}'", callee));
  Budget::spend_steps(parameters.size() * (1 + named.size()));
  std::ranges::copy(positional, values.begin());
  for (const auto& [name, value] : named) {
    const auto parameter = std::find(parameters.begin() + std::ssize(positional), parameters.end(), name);
    if (parameter == parameters.end())
      throw Error(fmt::format("unexpected argument '{}' for '{}'", name, callee));
    values[parameter - parameters.begin()] = value;
  }
}

bool call_test(const Value& input, const Arguments& arguments) {
  const std::string_view name = arguments.callee;
  const auto remainder = [&](const Value& divisor) { return arithmetic("%", input, divisor).as_real(); };
  if (const std::string_view symbol = comparison_named(name); !symbol.empty()) {
    return compare(symbol, input, arguments.bind("other")[0]);
  }
  if (name == "divisibleby") return remainder(arguments.bind("num")[0]) == 0;
  if (name == "sameas") {
    const auto [other] = arguments.bind("other");
    if (input.kind() != other.kind()) return false;
    return input.is_collection() ? &input.collection() == &other.collection() : equal(input, other);
  }

  arguments.bind();
  if (name == "defined") return input.defined();
  if (name == "undefined") return !input.defined();
  if (name == "none") return input.is(Kind::kNone);
  if (name == "boolean") return input.is(Kind::kBoolean);
  if (name == "true") return input.is(Kind::kBoolean) && input.truthy();
  if (name == "false") return input.is(Kind::kBoolean) && !input.truthy();
  if (name == "integer") return input.is(Kind::kInteger);
  if (name == "float") return input.is(Kind::kFloat);
  if (name == "number") return input.is_number();
  if (name == "string") return input.is(Kind::kString);
  if (name == "mapping") return input.is(Kind::kDict);
  if (name == "callable") return input.is(Kind::kFunction);
  if (name == "even") return remainder(Value::integer(2)) == 0;
  if (name == "odd") return remainder(Value::integer(2)) == 1;
  if (name == "iterable" || name == "sequence") {
    return input.is_sequence() || input.is(Kind::kDict) || input.is(Kind::kString) || !input.defined();
  }
  throw Error(fmt::format("unknown test '{}'", name));
}

Value call_method(const Value& object, const Arguments& arguments) {
  if (object.is(Kind::kString)) return string_method(object, arguments);
  if (object.is(Kind::kDict)) return dict_method(object, arguments);
  unknown_method(object, arguments.callee);
}

bool is_global(std::string_view name) {
  return name == "range" || name == "dict" || name == "namespace" || name == "strftime_now" ||
         name == "raise_exception";
}

Value call_global(const Arguments& arguments, std::time_t now) {
  const std::string_view name = arguments.callee;
  if (name == "range") return range(arguments);
  if (name == "dict") return mapping(Kind::kDict, arguments);
  if (name == "namespace") return mapping(Kind::kNamespace, arguments);
  if (name == "strftime_now") return strftime_now(arguments.bind("format")[0].text(), now);
  if (name == "raise_exception")
    throw Refusal(std::string(to_string(arguments.bind("message")[0]).text().view()));
  throw Error(fmt::format("unknown function '{}'", name));
}

}  // namespace longreach::models::jinja
