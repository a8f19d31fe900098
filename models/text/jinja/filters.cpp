#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "models/text/jinja/builtins.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/operators.h"
#include "models/text/jinja/printing.h"
#include "models/text/jinja/strings.h"

namespace longreach::models::jinja {
namespace {

template <typename Number>
std::optional<Number> parse_number(const Text& text) {
  const Value stripped = strip(text, {}, Ends::kBoth);
  std::string_view digits = stripped.text().view();
  if (digits.starts_with('+')) digits.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return number;
}

std::optional<double> to_real(const Value& value) {
  if (value.is(Kind::kString)) return parse_number<double>(value.text());
  return value.is_number() ? std::optional(value.as_real()) : std::nullopt;
}

// Follows a path such as "function.name" or "content.0". Without a path, gives the item itself.
Value attribute(Value item, const Value& path) {
  if (!path.is(Kind::kString)) return path.given() ? subscript(item, path) : item;
  const Value keys = split(path.text(), Value::markup("."), -1);
  for (const Value& key : keys.elements()) {
    const auto index = parse_number<std::int64_t>(key.text());
    item = subscript(item, index ? Value::integer(*index) : key);
  }
  return item;
}

Value sort_key(const Value& item, const Value& case_sensitive, const Value& path) {
  const Value key = attribute(item, path);
  return key.is(Kind::kString) && !case_sensitive.truthy() ? change_case(key.text(), Case::kLower) : key;
}

Value list_of(std::span<const Value> items) { return {Kind::kList, Collection({}, items)}; }

Value sorted(const Value& input, bool reverse, const Value& case_sensitive, const Value& path) {
  const Value source = input.iterable();
  Collection keys;
  std::vector<std::size_t> order;
  for (const Value& item : source.elements()) {
    order.push_back(order.size());
    keys.push(sort_key(item, case_sensitive, path));
  }
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return less(keys.items()[reverse ? b : a], keys.items()[reverse ? a : b]);
  });
  Collection result;
  for (const std::size_t i : order) result.push(source.elements()[i]);
  return {Kind::kList, std::move(result)};
}

// The call of a filter or test that the argument at `index` names, with all the arguments after it.
Arguments forwarded(const Arguments& arguments, std::size_t index) {
  if (index >= arguments.positional.size())
    throw Error(fmt::format("too few arguments for '{}'", arguments.callee));
  const auto name = arguments.positional.begin() + index;
  return {name->text().view(), {name + 1, arguments.positional.end()}, arguments.named};
}

Value filter_select(const Value& input, const Arguments& arguments) {
  const bool keep = arguments.callee.starts_with("select");
  const std::size_t test_at = arguments.callee.ends_with("attr") ? 1 : 0;
  if (arguments.positional.size() < test_at)
    throw Error(fmt::format("too few arguments for '{}'", arguments.callee));
  const Value path = test_at == 1 ? arguments.positional[0] : Value();
  const bool tested = arguments.positional.size() > test_at;
  const Arguments test = tested ? forwarded(arguments, test_at) : Arguments();
  const Value source = input.truthy() ? input.iterable() : list_of({});
  Collection result;
  for (const Value& item : source.elements()) {
    Budget::spend_steps(1);
    const Value subject = attribute(item, path);
    if ((tested ? call_test(subject, test) : subject.truthy()) == keep) result.push(item);
  }
  return {Kind::kList, std::move(result)};
}

Value filter_map(const Value& input, const Arguments& arguments) {
  const Value source = input.truthy() ? input.iterable() : list_of({});
  Collection result;
  if (arguments.positional.empty()) {
    const auto [path, otherwise] = arguments.bind("attribute", "default");
    for (const Value& item : source.elements()) {
      const Value found = attribute(item, path);
      result.push(found.defined() ? found : otherwise);
    }
  } else {
    const Arguments filter = forwarded(arguments, 0);
    // A character is a list of itself, so map('map', 'map', ...) would recurse once for each argument.
    check_depth(static_cast<int>(filter.positional.size()), kMaxNesting);
    for (const Value& item : source.elements()) result.push(call_filter(item, filter));
  }
  return {Kind::kList, std::move(result)};
}

Value filter_join(const Value& input, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind("d", "attribute");
  const Value source = input.iterable();
  Text out;
  for (const Value& item : source.elements()) {
    if (&item != source.elements().data()) print(separator, out);
    print(attribute(item, path), out);
  }
  return Value(std::move(out));
}

Value filter_sort(const Value& input, const Arguments& arguments) {
  const auto [reverse, case_sensitive, path] = arguments.bind("reverse", "case_sensitive", "attribute");
  return sorted(input, reverse.truthy(), case_sensitive, path);
}

Value filter_dictsort(const Value& input, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] = arguments.bind("case_sensitive", "by", "reverse");
  const int column = by.given() && by.text().view() == "value" ? 1 : 0;
  return sorted(entries(input), reverse.truthy(), case_sensitive, Value::integer(column));
}

Value filter_extreme(const Value& input, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  return subscript(sorted(input, arguments.callee == "max", case_sensitive, path), Value::integer(0));
}

Value filter_unique(const Value& input, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  const Value source = input.iterable();
  Collection firsts;
  for (const Value& item : source.elements()) {
    const Value key = sort_key(item, case_sensitive, path);
    if (firsts.find(key) == nullptr) firsts.set(key, item);
  }
  return list_of(firsts.items());
}

Value filter_sum(const Value& input, const Arguments& arguments) {
  const auto [path, start] = arguments.bind("attribute", "start");
  const Value source = input.iterable();
  Budget::spend_steps(source.elements().size());
  Value total = start.defined() ? start : Value::integer(0);
  for (const Value& item : source.elements()) total = arithmetic("+", total, attribute(item, path));
  return total;
}

Value filter_default(const Value& input, const Arguments& arguments) {
  const auto [otherwise, if_false] = arguments.bind("default_value", "boolean");
  if (if_false.truthy() ? input.truthy() : input.defined()) return input;
  return otherwise.defined() ? otherwise : Value::markup("");
}

Value filter_int(const Value& input, const Arguments& arguments) {
  const auto [otherwise] = arguments.bind("default");
  if (input.is_whole()) return Value::integer(input.as_integer());
  if (input.is(Kind::kString)) {
    if (const auto number = parse_number<std::int64_t>(input.text())) return Value::integer(*number);
  }
  const std::optional<double> number = to_real(input);
  if (!number || std::isnan(*number)) return otherwise.defined() ? otherwise : Value::integer(0);
  if (std::abs(*number) >= 0x1p63) throw Error("an integer does not fit in 64 bits");
  return Value::integer(static_cast<std::int64_t>(*number));
}

Value filter_float(const Value& input, const Arguments& arguments) {
  const auto [otherwise] = arguments.bind("default");
  const std::optional<double> number = to_real(input);
  return !number && otherwise.defined() ? otherwise : Value::real(number.value_or(0));
}

Value filter_trim(const Value& input, const Arguments& arguments) {
  return strip(to_string(input).text(), arguments.bind("chars")[0], Ends::kBoth);
}

Value filter_replace(const Value& input, const Arguments& arguments) {
  const auto [old, with, count] = arguments.bind("old", "new", "count");
  return replace(to_string(input).text(), to_string(old).text(), to_string(with).text(),
                 count.given() ? count.as_integer() : -1);
}

Value indentation(const Value& width) {
  return width.is(Kind::kString) ? width : arithmetic("*", Value::markup(" "), width);
}

Value filter_indent(const Value& input, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Value margin = indentation(width.defined() ? width : Value::integer(4));
  const Text& text = input.text();
  Text out;
  for (std::size_t begin = 0; begin <= text.size();) {
    Budget::spend_steps(1);
    const std::size_t end = std::min(text.find("\n", begin), text.size());
    if (begin == 0 ? first.truthy() : end > begin || blank.truthy()) out.append(margin.text());
    out.append(text, begin, std::min(end + 1, text.size()));
    begin = end + 1;
  }
  return Value(std::move(out));
}

Value filter_tojson(const Value& input, const Arguments& arguments) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style{.ensure_ascii = ensure_ascii.truthy(), .sort_keys = sort_keys.truthy()};
  if (indent.given()) {
    style.indent = indentation(indent);
    style.comma = Value::markup(",");
  }
  if (separators.given()) {
    style.comma = subscript(separators, Value::integer(0));
    style.colon = subscript(separators, Value::integer(1));
  }
  return to_json(input, style);
}

// The filters that take no arguments.
std::optional<Value> plain_filter(std::string_view name, const Value& input) {
  if (name == "length" || name == "count") return Value::integer(length(input));
  if (name == "string" || name == "safe") return to_string(input);
  if (name == "list") return list_of(input.iterable().elements());
  if (name == "items") return input.defined() ? entries(input) : list_of({});
  if (name == "lower") return change_case(to_string(input).text(), Case::kLower);
  if (name == "upper") return change_case(to_string(input).text(), Case::kUpper);
  if (name == "capitalize") return change_case(to_string(input).text(), Case::kCapital);
  if (name == "title") return change_case(to_string(input).text(), Case::kTitle);
  if (name == "abs") return arithmetic("*", input, Value::integer(input.as_real() < 0 ? -1 : 1));
  if (name == "first" || name == "last" || name == "reverse") {
    const Value source =
        input.is(Kind::kString) || input.is(Kind::kList) ? input : list_of(input.iterable().elements());
    if (name == "reverse") return slice(source, {}, {}, Value::integer(-1));
    return subscript(source, Value::integer(name == "first" ? 0 : -1));
  }
  return std::nullopt;
}

struct Filter {
  std::string_view name;
  Value (*apply)(const Value& input, const Arguments& arguments);
};

constexpr Filter kFilters[] = {
    {"d", filter_default},       {"default", filter_default}, {"dictsort", filter_dictsort},
    {"float", filter_float},     {"indent", filter_indent},   {"int", filter_int},
    {"join", filter_join},       {"map", filter_map},         {"max", filter_extreme},
    {"min", filter_extreme},     {"reject", filter_select},   {"rejectattr", filter_select},
    {"replace", filter_replace}, {"select", filter_select},   {"selectattr", filter_select},
    {"sort", filter_sort},       {"sum", filter_sum},         {"tojson", filter_tojson},
    {"trim", filter_trim},       {"unique", filter_unique},
};

}  // namespace

Value call_filter(const Value& input, const Arguments& arguments) {
  Budget::spend_steps(1 + arguments.positional.size() + arguments.named.size());
  for (const Filter& filter : kFilters) {
    if (filter.name == arguments.callee) return filter.apply(input, arguments);
  }
  const std::optional<Value> result = plain_filter(arguments.callee, input);
  if (!result) throw Error(fmt::format("unknown filter '{}'", arguments.callee));
  arguments.bind();
  return *result;
}

}  // namespace longreach::models::jinja
