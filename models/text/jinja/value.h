#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "models/text/jinja/text.h"

namespace longreach::models::jinja {

enum class Kind : std::uint8_t {
  kUndefined,
  kNone,
  kBoolean,
  kInteger,
  kFloat,
  kString,
  kList,
  kTuple,
  kDict,
  kNamespace,
  kFunction
};

class Collection;
struct Function;

// What an expression gives. Copies share their contents, and only a namespace's ever change, so threads may
// share any other value. An accessor throws Error on a value of the wrong kind.
class Value {
 public:
  Value() = default;
  explicit Value(Text text);
  Value(Kind kind, Collection collection);
  explicit Value(std::shared_ptr<const Function> function);
  static Value none() { return {Kind::kNone, 0}; }
  static Value boolean(bool truth) { return {Kind::kBoolean, truth ? 1 : 0}; }
  static Value integer(std::int64_t number) { return {Kind::kInteger, number}; }
  static Value real(double number);
  static Value markup(std::string_view bytes) { return Value(Text(bytes, true)); }

  Kind kind() const { return kind_; }
  std::string_view kind_name() const;
  bool is(Kind kind) const { return kind_ == kind; }
  bool defined() const { return !is(Kind::kUndefined); }
  bool given() const { return defined() && !is(Kind::kNone); }
  bool is_whole() const { return is(Kind::kBoolean) || is(Kind::kInteger); }
  bool is_number() const { return is_whole() || is(Kind::kFloat); }
  bool is_sequence() const { return is(Kind::kList) || is(Kind::kTuple); }
  bool is_collection() const { return is_sequence() || is(Kind::kDict) || is(Kind::kNamespace); }
  bool truthy() const;

  std::int64_t as_integer() const;
  double as_real() const;
  const Text& text() const;
  const Collection& collection() const;
  Collection& attributes() const;  // of a namespace
  const Function& function() const;

  // A dict's keys, or another collection's items.
  std::span<const Value> elements() const;
  // A value that has elements(): this one, a string's characters, or nothing if it is undefined.
  Value iterable() const;

 private:
  struct String;
  Value(Kind kind, std::int64_t number) : kind_(kind), data_(number) {}
  void require(bool holds, std::string_view expected) const;

  Kind kind_ = Kind::kUndefined;
  std::variant<std::int64_t, double, std::shared_ptr<const String>, std::shared_ptr<Collection>,
               std::shared_ptr<const Function>>
      data_;
};

// The items of a list, or the entries of a dict in the order of insertion. It refuses to nest beyond
// kMaxNesting, which bounds every recursion over values that stops at a namespace. Namespaces may form chains
// of any length and cycles, so whoever makes them must clear() each before letting go of any.
class Collection {
 public:
  Collection();
  // A list has no keys. Those of a dict must differ.
  Collection(std::span<const Value> keys, std::span<const Value> items);

  std::span<const Value> keys() const { return keys_; }
  std::span<const Value> items() const { return items_; }
  const Value* find(const Value& key) const;

  void push(Value item);
  void set(const Value& key, Value item);
  void clear() noexcept;

 private:
  void admit(const Value& value);

  std::vector<Value> keys_;
  std::vector<Value> items_;
  int depth_ = 1;
  Lease lease_;
};

// Python's == and <. The origin of a string plays no part.
bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

// A dict's entries, as a list of (key, item).
Value entries(const Value& dict);

}  // namespace longreach::models::jinja
