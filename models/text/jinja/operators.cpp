#include "models/text/jinja/operators.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "models/text/jinja/error.h"
#include "models/text/jinja/printing.h"

namespace longreach::models::jinja {
namespace {

Value integer_arithmetic(std::string_view symbol, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  bool overflow = false;
  if (symbol == "+") {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (symbol == "-") {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (symbol == "*") {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (b == -1) {  // the one divisor that can trap
    overflow = symbol == "//" && __builtin_mul_overflow(a, b, &result);
  } else {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = symbol == "//" ? a / b - (rounded_up ? 1 : 0) : a % b + (rounded_up ? b : 0);
  }
  if (overflow) throw Error("an integer does not fit in 64 bits");
  return Value::integer(result);
}

double real_arithmetic(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return symbol == "%" ? rest : std::round((a - rest) / b);
}

// Strings, or sequences of one kind, one after the other, `times` over.
Value concatenate(std::initializer_list<Value> parts, std::int64_t times) {
  const Kind kind = parts.begin()->kind();
  Text text;
  Collection items;
  for (std::int64_t i = 0; i < times; ++i) {
    Budget::spend_steps(1);
    for (const Value& part : parts) {
      if (kind == Kind::kString) {
        text.append(part.text());
      } else {
        for (const Value& item : part.elements()) items.push(item);
      }
    }
  }
  return kind == Kind::kString ? Value(std::move(text)) : Value(kind, std::move(items));
}

bool is_ordered(const Value& value) { return value.is(Kind::kString) || value.is_sequence(); }

bool contains(const Value& whole, const Value& part) {
  if (whole.is(Kind::kString)) return whole.text().find(part.text().view()) != std::string::npos;
  const Value iterable = whole.iterable();
  return std::ranges::any_of(iterable.elements(), [&](const Value& item) { return equal(item, part); });
}

// Counts from the nearer end, so that text[-1] and text[:-1] do not walk a long message.
std::size_t byte_offset(const Text& text, std::int64_t index, std::int64_t characters) {
  const bool forwards = index <= characters / 2;
  std::size_t offset = forwards ? 0 : text.size();
  for (std::int64_t left = forwards ? index : characters - index; left > 0; --left) {
    offset = forwards ? text.next(offset) : text.previous(offset);
  }
  return offset;
}

}  // namespace

Value arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") return concatenate({to_string(left), to_string(right)}, 1);
  if (left.is_number() && right.is_number()) {
    if ((symbol[0] == '/' || symbol == "%") && !right.truthy()) throw Error("division by zero");
    if (left.is_whole() && right.is_whole() && symbol != "/") {
      return integer_arithmetic(symbol, left.as_integer(), right.as_integer());
    }
    return Value::real(real_arithmetic(symbol, left.as_real(), right.as_real()));
  }
  if (symbol == "+" && is_ordered(left) && left.kind() == right.kind()) return concatenate({left, right}, 1);
  if (symbol == "*" && is_ordered(left) && right.is_whole()) return concatenate({left}, right.as_integer());
  if (symbol == "*" && left.is_whole() && is_ordered(right)) return concatenate({right}, left.as_integer());
  throw Error(fmt::format("cannot apply '{}' to {} and {}", symbol, left.kind_name(), right.kind_name()));
}

bool compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return equal(left, right);
  if (symbol == "!=") return !equal(left, right);
  if (symbol == "in") return contains(right, left);
  if (symbol == "not in") return !contains(right, left);
  const bool strictly = symbol[0] == '<' ? less(left, right) : less(right, left);
  return strictly || (symbol.ends_with('=') && equal(left, right));
}

std::int64_t length(const Value& value) {
  return value.is(Kind::kString) ? value.text().characters() : std::ssize(value.iterable().elements());
}

Value subscript(const Value& object, const Value& key) {
  if (!object.defined()) {
    throw Error(fmt::format("cannot read '{}' of an undefined value", to_string(key).text().view()));
  }
  if (is_ordered(object)) {
    if (!key.is_whole()) return {};
    const std::int64_t size = length(object);
    const std::int64_t index = key.as_integer() + (key.as_integer() < 0 ? size : 0);
    if (index < 0 || index >= size) return {};
    if (object.is_sequence()) return object.elements()[index];
    const std::size_t begin = byte_offset(object.text(), index, size);
    return Value(object.text().slice(begin, object.text().next(begin)));
  }
  const Value* item = object.is_collection() ? object.collection().find(key) : nullptr;
  return item != nullptr ? *item : Value();
}

Value slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!is_ordered(object)) throw Error(fmt::format("cannot slice {}", object.kind_name()));
  const std::int64_t size = length(object);
  const std::int64_t stride = step.given() ? std::clamp(step.as_integer(), -size - 1, size + 1) : 1;
  if (stride == 0) throw Error("a slice cannot have a step of zero");
  const std::int64_t low = stride > 0 ? 0 : -1, high = low + size;
  const auto bound = [&](const Value& index, std::int64_t otherwise) {
    if (!index.given()) return otherwise;
    return std::clamp(index.as_integer() + (index.as_integer() < 0 ? size : 0), low, high);
  };
  const std::int64_t first = bound(start, stride > 0 ? low : high);
  const std::int64_t last = bound(stop, stride > 0 ? high : low);

  if (object.is(Kind::kString) && stride == 1) {
    const Text& text = object.text();
    return Value(text.slice(byte_offset(text, first, size), byte_offset(text, std::max(first, last), size)));
  }
  const Value source = object.iterable();
  Collection items;
  for (std::int64_t i = first; stride > 0 ? i < last : i > last; i += stride)
    items.push(source.elements()[i]);
  if (object.is_sequence()) return {object.kind(), std::move(items)};
  Text text;
  for (const Value& character : items.items()) text.append(character.text());
  return Value(std::move(text));
}

}  // namespace longreach::models::jinja
