#include "models/text/jinja/from_json.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "models/text/jinja/error.h"

namespace longreach::models::jinja {
namespace {

class Builder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  bool null() override { return add(Value::none()); }
  bool boolean(bool value) override { return add(Value::boolean(value)); }
  bool number_integer(number_integer_t value) override { return add(Value::integer(value)); }
  bool number_unsigned(number_unsigned_t value) override {
    return add(std::in_range<std::int64_t>(value) ? Value::integer(static_cast<std::int64_t>(value))
                                                  : Value::real(static_cast<double>(value)));
  }
  bool number_float(number_float_t value, const string_t& /*text*/) override {
    return add(Value::real(value));
  }
  bool string(string_t& value) override { return add(Value(Text(value, false))); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(Kind::kDict); }
  bool end_array() override { return close(Kind::kList); }
  bool parse_error(std::size_t /*byte*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

  bool key(string_t& name) override {
    open_.back().keys.emplace_back(Text(name, false));
    return true;
  }

  const Value& result() const { return open_.front().items.front(); }

 private:
  struct Entries {
    std::vector<Value> keys;
    std::vector<Value> items;
  };

  bool add(Value value) {
    open_.back().items.push_back(std::move(value));
    return true;
  }

  bool open() {
    check_depth(static_cast<int>(open_.size()), kMaxNesting);
    open_.emplace_back();
    return true;
  }

  bool close(Kind kind) {
    Collection collection(open_.back().keys, open_.back().items);
    open_.pop_back();
    return add({kind, std::move(collection)});
  }

  std::vector<Entries> open_{1};
};

}  // namespace

Collection dict_from_json(std::string_view text) {
  if (text.empty()) return {};
  Builder builder;
  if (!nlohmann::json::sax_parse(text, &builder) || !builder.result().is(Kind::kDict))
    throw Error("its variables are not a JSON object");
  const Collection& entries = builder.result().collection();
  return {entries.keys(), entries.items()};
}

}  // namespace longreach::models::jinja
