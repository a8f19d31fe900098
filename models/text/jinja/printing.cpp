#include "models/text/jinja/printing.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>

#include "models/text/jinja/error.h"

namespace longreach::models::jinja {
namespace {

std::string float_text(double number) {
  std::string digits = fmt::format("{}", number);
  if (digits.find_first_not_of("-0123456789") == std::string::npos) digits += ".0";
  return digits;
}

// `escape` gives what stands for a character, or nothing if it stands for itself.
template <typename Escape>
void quote(const Text& text, std::string_view mark, Text& out, Escape escape) {
  out.append(mark, true);
  std::size_t written = 0;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = text.next(begin);
    const std::string escaped = escape(text.at(begin));
    if (escaped.empty()) continue;
    out.append(text, written, begin);
    out.append(escaped, text.markup_at(begin));
    written = end;
  }
  out.append(text, written, text.size());
  out.append(mark, true);
}

std::string python_escape(std::uint32_t character, char mark) {
  if (character == '\\' || character == static_cast<std::uint32_t>(mark)) return "\\" + to_utf8(character);
  if (character == '\n') return "\\n";
  if (character == '\r') return "\\r";
  if (character == '\t') return "\\t";
  const char category = utf8proc_category_string(character)[0];
  if (character == ' ' || (category != 'C' && category != 'Z')) return {};
  if (character < 0x100) return fmt::format("\\x{:02x}", character);
  return character < 0x10000 ? fmt::format("\\u{:04x}", character) : fmt::format("\\U{:08x}", character);
}

std::string json_escape(std::uint32_t character, bool ensure_ascii) {
  constexpr std::u32string_view kShort = U"\"\\\b\f\n\r\t";
  if (const std::size_t i = kShort.find(character); i != std::u32string_view::npos) {
    return {'\\', "\"\\bfnrt"[i]};
  }
  if (character >= ' ' && (character < 0x7F || !ensure_ascii)) return {};
  if (character < 0x10000) return fmt::format("\\u{:04x}", character);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((character - 0x10000) >> 10),
                     0xDC00 + (character & 0x3FF));
}

void represent(const Value& value, Text& out) {
  if (!value.defined()) return out.append("Undefined", true);
  if (!value.is(Kind::kString)) return print(value, out);
  const Text& text = value.text();
  const bool prefers_double = text.find("'") != std::string::npos && text.find("\"") == std::string::npos;
  const std::string_view mark = prefers_double ? "\"" : "'";
  quote(text, mark, out, [&](char32_t character) { return python_escape(character, mark[0]); });
}

void print_collection(const Collection& collection, std::string_view open, std::string_view close,
                      Text& out) {
  thread_local int depth = 0;  // A namespace may hold itself.
  const Level level(depth, kMaxNesting);
  out.append(open, true);
  for (std::size_t i = 0; i < collection.items().size(); ++i) {
    if (i > 0) out.append(", ", true);
    if (!collection.keys().empty()) {
      represent(collection.keys()[i], out);
      out.append(": ", true);
    }
    represent(collection.items()[i], out);
  }
  out.append(close, true);
}

void write_json(const Value& value, const JsonStyle& style, int level, Text& out);

void write_json_collection(const Value& value, const JsonStyle& style, int level, Text& out) {
  const bool dict = value.is(Kind::kDict);
  const auto keys = value.collection().keys(), items = value.collection().items();
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  if (dict && style.sort_keys) {
    std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return less(keys[a], keys[b]); });
  }
  const auto break_line = [&](int indents) {
    if (!style.indent) return;
    Budget::spend_steps(indents);
    out.append("\n", true);
    for (int i = 0; i < indents; ++i) out.append(style.indent->text());
  };

  out.append(dict ? "{" : "[", true);
  for (const std::size_t i : order) {
    if (i != order.front()) out.append(style.comma.text());
    break_line(level + 1);
    if (dict) {
      if (keys[i].is_collection()) throw Error("a key in JSON must be a string or a number");
      write_json(keys[i].is(Kind::kString) ? keys[i] : to_json(keys[i], style), style, level, out);
      out.append(style.colon.text());
    }
    write_json(items[i], style, level + 1, out);
  }
  if (!items.empty()) break_line(level);
  out.append(dict ? "}" : "]", true);
}

void write_json(const Value& value, const JsonStyle& style, int level, Text& out) {
  Budget::spend_steps(1);
  switch (value.kind()) {
    case Kind::kNone:
      return out.append("null", true);
    case Kind::kBoolean:
      return out.append(value.truthy() ? "true" : "false", true);
    case Kind::kInteger:
      return print(value, out);
    case Kind::kFloat:
      if (std::isnan(value.as_real())) return out.append("NaN", true);
      if (std::isinf(value.as_real()))
        return out.append(value.as_real() > 0 ? "Infinity" : "-Infinity", true);
      return print(value, out);
    case Kind::kString:
      return quote(value.text(), "\"", out, [&](char32_t c) { return json_escape(c, style.ensure_ascii); });
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kDict:
      return write_json_collection(value, style, level, out);
    default:
      throw Error(fmt::format("cannot write {} as JSON", value.kind_name()));
  }
}

}  // namespace

void print(const Value& value, Text& out) {
  Budget::spend_steps(1);
  switch (value.kind()) {
    case Kind::kUndefined:
      return;
    case Kind::kNone:
      return out.append("None", true);
    case Kind::kBoolean:
      return out.append(value.truthy() ? "True" : "False", true);
    case Kind::kInteger:
      return out.append(std::to_string(value.as_integer()), true);
    case Kind::kFloat:
      return out.append(float_text(value.as_real()), true);
    case Kind::kString:
      return out.append(value.text());
    case Kind::kList:
      return print_collection(value.collection(), "[", "]", out);
    case Kind::kTuple:
      return print_collection(value.collection(), "(", value.elements().size() == 1 ? ",)" : ")", out);
    case Kind::kDict:
      return print_collection(value.collection(), "{", "}", out);
    case Kind::kNamespace:
      return print_collection(value.collection(), "<Namespace {", "}>", out);
    case Kind::kFunction:
      throw Error("cannot print a function");
  }
}

Value to_string(const Value& value) {
  if (value.is(Kind::kString)) return value;
  Text out;
  print(value, out);
  return Value(std::move(out));
}

Value to_json(const Value& value, const JsonStyle& style) {
  Text out;
  write_json(value, style, 0, out);
  return Value(std::move(out));
}

}  // namespace longreach::models::jinja
