#include "models/text/jinja/from_json.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "models/text/jinja/error.h"

namespace longreach::models::jinja {
namespace {

using Json = nlohmann::ordered_json;

Value to_value(const Json& json, int depth);

Collection to_collection(const Json& json, int depth) {
  check_depth(depth, kMaxNesting);
  std::vector<Value> keys;
  std::vector<Value> items;
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    if (json.is_object()) keys.emplace_back(Text(entry.key(), false));
    items.push_back(to_value(*entry, depth + 1));
  }
  return {keys, items};
}

Value to_value(const Json& json, int depth) {
  if (json.is_structured()) return {json.is_object() ? Kind::kDict : Kind::kList, to_collection(json, depth)};
  if (json.is_string()) return Value(Text(json.get_ref<const std::string&>(), false));
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_null()) return Value::none();
  const bool huge =
      json.is_number_unsigned() && json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max();
  return json.is_number_float() || huge ? Value::real(json.get<double>())
                                        : Value::integer(json.get<std::int64_t>());
}

}  // namespace

Collection dict_from_json(std::string_view text) {
  if (text.empty()) return {};
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) throw Error("its variables are not a JSON object");
  return to_collection(json, 1);
}

}  // namespace longreach::models::jinja
