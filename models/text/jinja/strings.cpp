#include "models/text/jinja/strings.h"

#include <utf8proc.h>

#include <charconv>
#include <utility>

#include "models/text/jinja/error.h"
#include "models/text/jinja/printing.h"

namespace longreach::models::jinja {
namespace {

constexpr std::size_t kNowhere = std::string::npos;

Value split_at_spaces(const Text& text, std::int64_t count) {
  const auto skip = [&](std::size_t offset, bool spaces) {
    while (offset < text.size() && is_space(text.at(offset)) == spaces) offset = text.next(offset);
    return offset;
  };
  Collection parts;
  for (std::size_t begin = skip(0, true); begin < text.size();) {
    const std::size_t end = std::ssize(parts.items()) == count ? text.size() : skip(begin, false);
    parts.push(Value(text.slice(begin, end)));
    begin = skip(end, true);
  }
  return {Kind::kList, std::move(parts)};
}

}  // namespace

Value strip(const Text& text, const Value& characters, Ends ends) {
  const auto stripped = [&](std::size_t offset) {
    if (!characters.given()) return is_space(text.at(offset));
    return characters.text().find(text.view().substr(offset, text.next(offset) - offset)) != kNowhere;
  };
  std::size_t begin = 0, end = text.size();
  while (ends != Ends::kRight && begin < end && stripped(begin)) begin = text.next(begin);
  while (ends != Ends::kLeft && begin < end && stripped(text.previous(end))) end = text.previous(end);
  return Value(text.slice(begin, end));
}

Value split(const Text& text, const Value& separator, std::int64_t count) {
  if (!separator.given()) return split_at_spaces(text, count);
  const std::string_view needle = separator.text().view();
  if (needle.empty()) throw Error("cannot split at an empty string");
  Collection parts;
  std::size_t begin = 0;
  while (std::ssize(parts.items()) != count) {
    const std::size_t match = text.find(needle, begin);
    if (match == kNowhere) break;
    parts.push(Value(text.slice(begin, match)));
    begin = match + needle.size();
  }
  parts.push(Value(text.slice(begin, text.size())));
  return {Kind::kList, std::move(parts)};
}

Value replace(const Text& text, const Text& old, const Text& with, std::int64_t count) {
  Text out;
  std::size_t written = 0, from = 0;
  for (std::int64_t done = 0; done != count && from <= text.size(); ++done) {
    const std::size_t match = text.find(old.view(), from);
    if (match == kNowhere) break;
    Budget::spend_bytes(kStepBytes / 2);
    out.append(text, written, match);
    out.append(with);
    written = match + old.size();
    from = old.empty() ? text.next(match) : written;
  }
  out.append(text, written, text.size());
  return Value(std::move(out));
}

Value change_case(const Text& text, Case to) {
  Text out;
  bool starts = to != Case::kLower;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = text.next(begin);
    const auto old = static_cast<utf8proc_int32_t>(text.at(begin));
    const utf8proc_int32_t changed = starts ? utf8proc_toupper(old) : utf8proc_tolower(old);
    if (changed == old) {
      out.append(text, begin, end);
    } else {
      out.append(to_utf8(changed), text.markup_at(begin));
    }
    starts = to == Case::kUpper || (to == Case::kTitle && utf8proc_toupper(old) == utf8proc_tolower(old));
  }
  return Value(std::move(out));
}

Value fill(const Text& pattern, std::span<const Value> values) {
  const std::string_view view = pattern.view();
  Budget::spend_steps(view.size());
  Text out;
  std::size_t written = 0, fields = 0;
  for (std::size_t brace = 0; (brace = view.find_first_of("{}", written)) != kNowhere;) {
    const bool doubled = view.substr(brace + 1).starts_with(view[brace]);
    out.append(pattern, written, brace + (doubled ? 1 : 0));
    written = brace + 2;
    if (doubled) continue;
    std::size_t index = fields++;
    const auto [close, error] = std::from_chars(view.data() + brace + 1, view.data() + view.size(), index);
    written = close - view.data() + 1;
    if (view[brace] != '{' || !view.substr(written - 1).starts_with('}') || index >= values.size() ||
        error == std::errc::result_out_of_range) {
      throw Error("format takes only fields like {} and {0}, each with a value");
    }
    print(values[index], out);
  }
  out.append(pattern, written, pattern.size());
  return Value(std::move(out));
}

}  // namespace longreach::models::jinja
