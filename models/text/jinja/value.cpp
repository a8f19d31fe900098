#include "models/text/jinja/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "models/text/jinja/error.h"

namespace longreach::models::jinja {
namespace {

// About what an empty string or list takes on the heap.
constexpr std::int64_t kHeapBytes = 128;

std::strong_ordering compare(const Text& left, const Text& right) {
  Budget::spend_bytes(std::min(left.size(), right.size()));
  return left.view() <=> right.view();
}

bool equal_dicts(const Collection& left, const Collection& right) {
  if (left.keys().size() != right.keys().size()) return false;
  for (std::size_t i = 0; i < left.keys().size(); ++i) {
    const Value* other = right.find(left.keys()[i]);
    if (other == nullptr || !equal(left.items()[i], *other)) return false;
  }
  return true;
}

}  // namespace

struct Value::String {
  explicit String(Text contents) : text(std::move(contents)) { lease.grow(kHeapBytes); }

  Text text;
  Lease lease;
};

Value::Value(Text text) : kind_(Kind::kString), data_(std::make_shared<const String>(std::move(text))) {}

Value::Value(Kind kind, Collection collection)
    : kind_(kind), data_(std::make_shared<Collection>(std::move(collection))) {}

Value::Value(std::shared_ptr<const Function> function) : kind_(Kind::kFunction), data_(std::move(function)) {}

Value Value::real(double number) {
  Value value(Kind::kFloat, 0);
  value.data_ = number;
  return value;
}

std::string_view Value::kind_name() const {
  static constexpr std::array kNames = {
      "an undefined value", "none",   "a boolean", "an integer", "a float",
      "a string",           "a list", "a tuple",   "a dict",     "a namespace",
      "a function"};
  return kNames[static_cast<std::size_t>(kind_)];
}

void Value::require(bool holds, std::string_view expected) const {
  if (!holds) throw Error(fmt::format("expected {}, found {}", expected, kind_name()));
}

bool Value::truthy() const {
  if (is_number()) return as_real() != 0;
  if (is(Kind::kString)) return !text().empty();
  if (is_sequence() || is(Kind::kDict)) return !elements().empty();
  return given();
}

std::int64_t Value::as_integer() const {
  require(is_whole(), "an integer");
  return std::get<std::int64_t>(data_);
}

double Value::as_real() const {
  require(is_number(), "a number");
  return is_whole() ? static_cast<double>(as_integer()) : std::get<double>(data_);
}

const Text& Value::text() const {
  require(is(Kind::kString), "a string");
  return std::get<std::shared_ptr<const String>>(data_)->text;
}

const Collection& Value::collection() const {
  require(is_collection(), "a list or a dict");
  return *std::get<std::shared_ptr<Collection>>(data_);
}

Collection& Value::attributes() const {
  require(is(Kind::kNamespace), "a namespace");
  return *std::get<std::shared_ptr<Collection>>(data_);
}

const Function& Value::function() const {
  require(is(Kind::kFunction), "a function");
  return *std::get<std::shared_ptr<const Function>>(data_);
}

std::span<const Value> Value::elements() const {
  return is(Kind::kDict) ? collection().keys() : collection().items();
}

Value Value::iterable() const {
  if (is_sequence() || is(Kind::kDict)) return *this;
  Collection characters;
  if (defined()) {
    require(is(Kind::kString), "something to loop over");
    for (std::size_t begin = 0, end = 0; begin < text().size(); begin = end) {
      end = text().next(begin);
      characters.push(Value(text().slice(begin, end)));
    }
  }
  return {Kind::kList, std::move(characters)};
}

Collection::Collection() { lease_.grow(kHeapBytes); }

Collection::Collection(std::span<const Value> keys, std::span<const Value> items) {
  lease_.grow(kHeapBytes + keys.size_bytes() + items.size_bytes());
  for (const Value& key : keys) admit(key);
  for (const Value& item : items) admit(item);
  keys_.assign(keys.begin(), keys.end());
  items_.assign(items.begin(), items.end());
}

const Value* Collection::find(const Value& key) const {
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    if (equal(keys_[i], key)) return &items_[i];
  }
  return nullptr;
}

void Collection::admit(const Value& value) {
  if (value.is_sequence() || value.is(Kind::kDict)) depth_ = std::max(depth_, value.collection().depth_ + 1);
  check_depth(depth_, kMaxNesting);
}

void Collection::push(Value item) {
  admit(item);
  lease_.grow(2 * sizeof(Value));  // a vector may be half empty
  items_.push_back(std::move(item));
}

void Collection::set(const Value& key, Value item) {
  if (const Value* old = find(key)) {
    admit(item);
    items_[old - items_.data()] = std::move(item);
  } else {
    admit(key);
    push(std::move(item));
    keys_.push_back(key);
  }
}

void Collection::clear() noexcept {
  keys_.clear();
  items_.clear();
}

bool equal(const Value& left, const Value& right) {
  Budget::spend_bytes(sizeof(Value));
  if (left.is_whole() && right.is_whole()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case Kind::kString:
      return std::is_eq(compare(left.text(), right.text()));
    case Kind::kList:
    case Kind::kTuple: {
      const auto a = left.elements(), b = right.elements();
      return std::equal(a.begin(), a.end(), b.begin(), b.end(), equal);
    }
    case Kind::kDict:
      return equal_dicts(left.collection(), right.collection());
    case Kind::kNamespace:
      return &left.collection() == &right.collection();
    case Kind::kFunction:
      return &left.function() == &right.function();
    default:
      return true;
  }
}

bool less(const Value& left, const Value& right) {
  Budget::spend_bytes(sizeof(Value));
  if (left.is_whole() && right.is_whole()) return left.as_integer() < right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() < right.as_real();
  if (left.is(Kind::kString) && right.is(Kind::kString))
    return std::is_lt(compare(left.text(), right.text()));
  if (left.is_sequence() && left.kind() == right.kind()) {
    const auto a = left.elements(), b = right.elements();
    const auto [x, y] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(), equal);
    return y != b.end() && (x == a.end() || less(*x, *y));
  }
  throw Error(fmt::format("cannot order {} and {}", left.kind_name(), right.kind_name()));
}

Value entries(const Value& dict) {
  if (!dict.is(Kind::kDict)) throw Error(fmt::format("expected a dict, found {}", dict.kind_name()));
  const Collection& source = dict.collection();
  Collection result;
  for (std::size_t i = 0; i < source.keys().size(); ++i) {
    Collection entry;
    entry.push(source.keys()[i]);
    entry.push(source.items()[i]);
    result.push({Kind::kTuple, std::move(entry)});
  }
  return {Kind::kList, std::move(result)};
}

}  // namespace longreach::models::jinja
