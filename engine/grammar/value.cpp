#include "engine/grammar/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "engine/grammar/automaton.h"
#include "engine/grammar/number.h"
#include "engine/request.h"
#include "models/utf8.h"

namespace longreach::grammar {
namespace {

using Written = std::optional<Expression>;  // Nothing, if no value is allowed.

constexpr int kDeepestValue = 256;
// A step takes time with the square of the names that may come next.
constexpr int kMostOptional = 256;
constexpr std::size_t kMostUnenforced = 8;
constexpr std::string_view kParameterEnd = "</parameter>";

const Json kAnyObject = {{"type", "object"}};
const Json kAnyString = {{"type", "string"}};

// Those that no context-free grammar keeps to, with the types that they say anything of.
constexpr std::pair<const char*, Types> kUnenforceable[] = {{"not", kAnyType},
                                                            {"if", kAnyType},
                                                            {"$dynamicRef", kAnyType},
                                                            {"$recursiveRef", kAnyType},
                                                            {"contains", kArray},
                                                            {"unevaluatedItems", kArray},
                                                            {"unevaluatedProperties", kObject},
                                                            {"dependencies", kObject},
                                                            {"dependentRequired", kObject},
                                                            {"dependentSchemas", kObject}};
// Those that the values of an enum are not checked against.
constexpr std::pair<const char*, Types> kUncheckedInValues[] = {{"multipleOf", kInteger | kFraction},
                                                                {"pattern", kString},
                                                                {"items", kArray},
                                                                {"prefixItems", kArray},
                                                                {"minItems", kArray},
                                                                {"maxItems", kArray},
                                                                {"uniqueItems", kArray},
                                                                {"properties", kObject},
                                                                {"required", kObject},
                                                                {"additionalProperties", kObject},
                                                                {"patternProperties", kObject},
                                                                {"propertyNames", kObject},
                                                                {"minProperties", kObject},
                                                                {"maxProperties", kObject}};
// Any string will do for these.
const std::set<std::string_view> kFreeFormats = {"binary", "password", "path"};

// The shortest that reads as the same number, without an exponent.
std::string decimal_of(double number) {
  char text[400];
  return {text, std::to_chars(text, std::end(text), number, std::chars_format::fixed).ptr};
}

std::string decimal_of(const Json& number) {
  return number.is_number_float() ? decimal_of(number.get<double>()) : number.dump();
}

Syntax syntax_within(Syntax outer) {
  return outer == Syntax::kXml ? Syntax::kXmlValue : outer == Syntax::kXmlValue ? Syntax::kJson : outer;
}

class ValueWriter {
 public:
  explicit ValueWriter(Ebnf& ebnf) : ebnf_(ebnf) {}

  // It is `forced` if the value around it cannot do without it.
  Written value(const Subschemas& schemas, Syntax syntax, bool forced = false) {
    const auto [entry, added] = rules_.try_emplace({schemas, syntax}, Rule{.depth = depth_});
    Rule& rule = entry->second;
    if (!added) {
      if (!rule.done && forced && rule.depth >= forced_from_) return std::nullopt;  // It could never end.
      if (!rule.done && !rule.name) rule.name = ebnf_.declare();
      return rule.name;
    }
    const int outer = std::exchange(forced_from_, forced ? forced_from_ : depth_);
    if (++depth_ > kDeepestValue)
      throw std::invalid_argument(fmt::format("its references nest over {} deep", kDeepestValue));
    const Json* choice = schemas.open_choice();
    const Written written =
        choice != nullptr ? branches(schemas, *choice, syntax) : plain_value(schemas, syntax);
    --depth_;
    forced_from_ = outer;
    rule.done = true;
    if (!rule.name) return rule.name = written;
    if (!written || *written == *rule.name)
      throw std::invalid_argument("a part that refers to itself allows no value");
    ebnf_.define(*rule.name, *written);
    return rule.name;
  }

  std::vector<std::string> unenforced;

 private:
  // One that refers to itself has a name before it is done.
  struct Rule {
    Written name;
    bool done = false;
    int depth = 0;
  };

  struct Member {
    Expression text;
    bool required = false;
  };

  // A pattern or a format.
  struct Condition {
    const Json* keyword;
    std::string text;
    bool is_format = false;
  };

  void give_up(const Subschemas& schemas, const Json& keyword, std::string_view why = {}) {
    if (unenforced.size() == kMostUnenforced || !given_up_.insert(&keyword).second) return;
    unenforced.push_back(
        fmt::format("{} cannot be enforced{}{}", schemas.locate(keyword), why.empty() ? "" : ", as ", why));
  }

  void give_up_on(const Subschemas& schemas, std::span<const std::pair<const char*, Types>> keywords,
                  Types types, std::string_view why = {}) {
    for (const auto& [keyword, concerned] : keywords) {
      if ((types & concerned) == 0) continue;
      for (const Json* found : schemas.all(keyword)) give_up(schemas, *found, why);
    }
  }

  Written branches(const Subschemas& schemas, const Json& choice, Syntax syntax) {
    const bool exclusive = std::ranges::count(schemas.all("oneOf"), &choice) > 0;
    std::vector<Expression> alternatives;
    for (const Json& branch : choice) {
      const Subschemas taken = schemas.with_branch(choice, branch);
      if (const Written written = value(taken, syntax)) alternatives.push_back(*written);
      const auto may_overlap = [&](const Json& other) {
        return &other != &branch && !taken.excludes(schemas.none().with(other));
      };
      if (exclusive && std::any_of(choice.begin(), choice.end(), may_overlap))
        give_up(schemas, choice, "its branches may overlap");
    }
    return ebnf_.choice(alternatives);
  }

  Written plain_value(const Subschemas& schemas, Syntax syntax) {
    const Types types = schemas.meant_types();
    give_up_on(schemas, kUnenforceable, types);
    if (const auto values = schemas.values()) return one_of(schemas, *values, syntax);
    std::vector<Expression> alternatives;
    const auto add = [&](const Written& written) {
      if (written) alternatives.push_back(*written);
    };
    if ((types & kObject) != 0) add(object(schemas, syntax));
    if ((types & kArray) != 0) add(array(schemas, syntax));
    if ((types & kString) != 0) add(string(schemas, syntax));
    if ((types & kInteger) != 0) add(number(schemas, (types & kFraction) == 0));
    if ((types & kBoolean) != 0) add(R"("true" | "false")");
    if ((types & kNull) != 0) add(R"("null")");
    return ebnf_.choice(alternatives);
  }

  Written one_of(const Subschemas& schemas, const std::vector<const Json*>& values, Syntax syntax) {
    const Count length = schemas.count("minLength", "maxLength");
    const NumberRange range = bounds(schemas, true);
    const auto is_allowed = [&](const Json& value) {
      if (value.is_string())
        return length.holds(std::ranges::count_if(value.get_ref<const std::string&>(),
                                                  std::not_fn(models::utf8::is_continuation)));
      const auto is_past = [&](const NumberRange::Bound& bound, double sign) {
        const double beyond = sign * (value.get<double>() - std::strtod(bound.value.c_str(), nullptr));
        return beyond > 0 || (beyond == 0 && bound.exclusive);
      };
      return !value.is_number() ||
             (std::ranges::none_of(range.lower, [&](const auto& bound) { return is_past(bound, -1); }) &&
              std::ranges::none_of(range.upper, [&](const auto& bound) { return is_past(bound, 1); }));
    };
    std::vector<Expression> alternatives;
    Types types = 0;
    for (const Json* value : values) {
      types |= type_of(*value);
      if (is_allowed(*value)) alternatives.push_back(constant(*value, syntax));
    }
    give_up_on(schemas, kUncheckedInValues, types, "it stands beside enum or const");
    return ebnf_.choice(alternatives);
  }

  Expression constant(const Json& value, Syntax syntax) {
    if (value.is_string()) return constant_string(value.get_ref<const std::string&>(), syntax);
    if (value.is_primitive()) return literal(value.dump());
    std::vector<Expression> items;
    for (const auto& [name, item] : value.items()) {
      const Expression written = constant(item, syntax_within(syntax));
      items.push_back(value.is_array() ? written : member(constant_name(name, syntax), written, syntax));
    }
    const std::string body =
        items.empty() ? kNothing : fmt::to_string(fmt::join(items, ' ' + comma(syntax) + ' '));
    return enclosed(value.is_array() ? "[]" : "{}", body, false, syntax);
  }

  static Expression constant_string(std::string_view text, Syntax syntax) {
    if (syntax == Syntax::kJson || (syntax == Syntax::kGemma && !can_be_raw(text)))
      return literal(Json(text).dump());
    if (!can_be_raw(text) || (syntax != Syntax::kGemma && text.find(kParameterEnd) != std::string_view::npos))
      throw std::invalid_argument("it has a string that this model's calls cannot hold");
    return quoted(literal(text), syntax);
  }

  static Expression constant_name(std::string_view name, Syntax syntax) {
    if (syntax == Syntax::kXmlValue) syntax = Syntax::kJson;
    const bool bare = syntax == Syntax::kGemma && !name.empty() && can_be_raw(name) &&
                      name.find_first_of("{}[],:\" \t\r\n") == std::string_view::npos;
    return bare ? literal(name) : constant_string(name, syntax);
  }

  static Expression quoted(const Expression& text, Syntax syntax) {
    const Expression quote = syntax == Syntax::kJson    ? literal("\"")
                             : syntax == Syntax::kGemma ? marker_token(kQuoteMarker)
                                                        : kNothing;
    return fmt::format("{0} {1} {0}", quote, text);
  }

  Expression comma(Syntax syntax) {
    return syntax == Syntax::kXml     ? kNothing
           : syntax == Syntax::kGemma ? R"(",")"
                                      : R"("," )" + white_space(ebnf_);
  }

  static Expression member(const Expression& name, const Expression& value, Syntax syntax) {
    if (syntax == Syntax::kXml)
      return fmt::format(R"("<parameter=" {} ">\n" {} "\n</parameter>\n")", name, value);
    return fmt::format(R"({} ":" {} {})", name, syntax == Syntax::kGemma ? "" : R"(" "?)", value);
  }

  Expression enclosed(std::string_view brackets, const std::string& body, bool may_be_empty, Syntax syntax) {
    const std::string inner = syntax == Syntax::kXml || syntax == Syntax::kGemma
                                  ? body
                                  : fmt::format("{0} {1} {0}", white_space(ebnf_), body);
    const Expression content = may_be_empty ? ebnf_.optional(inner) : inner;
    if (syntax == Syntax::kXml) return ebnf_.rule(content);
    return ebnf_.rule(fmt::format(R"("{}" {} "{}")", brackets[0], content, brackets[1]));
  }

  // A reader rounds a fraction to a double, so an exclusive bound becomes the next double.
  static NumberRange bounds(const Subschemas& schemas, bool integer) {
    NumberRange range{integer};
    const auto read = [&](const char* inclusive, const char* exclusive, double inward) {
      std::vector<NumberRange::Bound> found;
      const auto add = [&](const Json& bound, bool excluded) {
        if (excluded && !integer)
          return found.push_back({decimal_of(std::nextafter(bound.get<double>(), inward))});
        found.push_back({decimal_of(bound), excluded});
      };
      bool all_excluded = false;  // Draft 4 says so with `true`.
      for (const Json* bound : schemas.all(exclusive, kInteger | kFraction | kBoolean)) {
        if (bound->is_number()) add(*bound, true);
        all_excluded |= *bound == true;
      }
      for (const Json* bound : schemas.all(inclusive, kInteger | kFraction)) add(*bound, all_excluded);
      return found;
    };
    range.lower = read("minimum", "exclusiveMinimum", std::numeric_limits<double>::max());
    range.upper = read("maximum", "exclusiveMaximum", std::numeric_limits<double>::lowest());
    return range;
  }

  Written number(const Subschemas& schemas, bool integer) {
    NumberRange range = bounds(schemas, integer);
    for (const Json* step : schemas.all("multipleOf", kInteger | kFraction)) {
      if (*step <= 0) throw schemas.fault(*step, "must be above 0");
      if (range.step ? *range.step != decimal_of(*step) : !is_supported_step(decimal_of(*step))) {
        give_up(schemas, *step, range.step ? "there is another" : "it has too many digits");
      } else {
        range.step = decimal_of(*step);
      }
    }
    return write_number(ebnf_, range);
  }

  // Its patterns and then its formats, but for those that cannot be kept to.
  std::vector<Condition> conditions_in(const Subschemas& schemas, std::vector<Condition> conditions) {
    for (const Json* regex : schemas.all("pattern", kString))
      conditions.push_back({regex, regex->get<std::string>()});
    std::erase_if(conditions, [&](const Condition& regex) {
      ebnf_.spend(std::ssize(regex.text));
      try {
        parse_regex(regex.text, Search::kNever);
        return false;
      } catch (const std::invalid_argument& error) {
        give_up(schemas, *regex.keyword, error.what());
        return true;
      }
    });
    // Zod has formats of its own, such as ulid, and spells each out in a pattern.
    const bool spelled_out = !conditions.empty();
    for (const Json* format : schemas.all("format", kString)) {
      const auto& name = format->get_ref<const std::string&>();
      if (pattern_of_format(name)) {
        conditions.push_back({format, name, true});
      } else if (!spelled_out && !kFreeFormats.contains(name)) {
        give_up(schemas, *format, "it is not a known one");
      }
    }
    return conditions;
  }

  static Patterns patterns_of(std::span<const Condition> conditions, Search search) {
    Patterns all;
    for (const Condition& condition : conditions) {
      Patterns own = condition.is_format ? Patterns{{pattern_of_format(condition.text).value()}}
                                         : parse_regex(condition.text, search);
      std::ranges::move(own.wanted, std::back_inserter(all.wanted));
      std::ranges::move(own.unwanted, std::back_inserter(all.unwanted));
    }
    if (conditions.empty()) all.wanted.push_back(any_string());
    return all;
  }

  // Nothing, if no string that it can write keeps to them all. Many properties may ask for the same.
  Written matches(std::span<const Condition> conditions, Count length, Spelling spelling) {
    Json key = {length.least, length.most, spelling};
    for (const Condition& condition : conditions) key.push_back({condition.is_format, condition.text});
    const auto [entry, added] = matches_.try_emplace(key.dump());
    Written& written = entry->second;
    if (!added) return written;
    try {
      Patterns patterns = patterns_of(conditions, Search::kBesideAnchor);
      // A format has only its usual spellings anyway, and a URI's length may be in the thousands.
      if (Pattern first = patterns.wanted.front();
          conditions.size() == 1 && conditions.front().is_format && fit_length(first, length))
        return written = write_pattern(ebnf_, first, spelling);
      written = write_matches(ebnf_, std::move(patterns), length, spelling);
      if (!written)
        written = write_matches(ebnf_, patterns_of(conditions, Search::kAlways), length, spelling);
    } catch (const TooManyStates&) {
      return std::nullopt;
    }
    return written;
  }

  // The patterns of patternProperties are no keywords, so they come apart.
  Written string(const Subschemas& schemas, Syntax syntax, std::vector<Condition> regexes = {}) {
    Count length = schemas.count("minLength", "maxLength");
    if (length.least > length.most) return std::nullopt;
    std::vector<Condition> conditions = conditions_in(schemas, std::move(regexes));
    if (conditions.empty() && length == Count() && syntax != Syntax::kJson) {
      return quoted(ebnf_.text_without(syntax == Syntax::kGemma ? std::vector<std::string>()
                                                                : std::vector{std::string(kParameterEnd)}),
                    syntax);
    }
    const Spelling spelling = syntax == Syntax::kJson    ? Spelling::kJson
                              : syntax == Syntax::kGemma ? Spelling::kRaw
                                                         : Spelling::kXml;
    // What does not go together is given up in turn: the length, or all patterns but the first, and then
    // that.
    constexpr std::string_view kBeside = "a pattern or a format is beside it";
    Written text;
    while (!(text = matches(conditions, length, spelling))) {
      if (conditions.size() > 1 && !matches(conditions, {}, spelling)) {
        for (; conditions.size() > 1; conditions.pop_back())
          give_up(schemas, *conditions.back().keyword, kBeside);
      } else if (length != Count()) {
        length = {};
        for (const char* keyword : {"minLength", "maxLength"}) {
          for (const Json* bound : schemas.all(keyword)) give_up(schemas, *bound, kBeside);
        }
      } else {
        give_up(schemas, *conditions.back().keyword, "it is too complex, or no printable text matches it");
        conditions.pop_back();
      }
    }
    return ebnf_.rule(quoted(*text, syntax));
  }

  Written array(const Subschemas& schemas, Syntax syntax) {
    Count count = schemas.count("minItems", "maxItems");
    for (const Json* unique : schemas.all("uniqueItems", kBoolean)) {
      if (*unique == true && count.most > 1) give_up(schemas, *unique);
    }
    // The last of these stands for all that follow too.
    std::vector<Expression> items;
    for (const std::int64_t tuple = schemas.tuple_size();
         std::ssize(items) <= tuple && std::ssize(items) < count.most;) {
      const bool forced = std::ssize(items) < count.least && schemas.meant_types() == kArray;
      const Written item = value(schemas.item(std::ssize(items)), syntax_within(syntax), forced);
      item ? items.push_back(*item) : void(count.most = std::ssize(items));
    }
    if (count.least > count.most) return std::nullopt;
    if (items.empty()) return literal("[]");
    const std::int64_t known = std::ssize(items);
    Expression rest = ebnf_.repeat(
        comma(syntax) + ' ' + items.back(),
        {std::max<std::int64_t>(count.least - known, 0), count.most - (count.most < kUnbounded ? known : 0)});
    for (std::int64_t i = known - 1; i > 0; --i)
      rest =
          ebnf_.repeat(fmt::format("{} {} {}", comma(syntax), items[i], rest), {i < count.least ? 1 : 0, 1});
    return enclosed("[]", items.front() + ' ' + rest, count.least == 0, syntax);
  }

  // One whose name is not among `declared`.
  Written other_member(const Subschemas& schemas, const std::vector<std::string_view>& declared,
                       Syntax syntax) {
    Subschemas names = schemas.none();
    for (const Json* schema : schemas.all("propertyNames")) names = names.with(*schema);
    std::vector<Condition> regexes;
    for (const Json* patterns : schemas.all("patternProperties", kObject)) {
      if (!patterns->empty()) regexes.push_back({patterns, patterns->begin().key()});
      if (patterns->size() > 1 ||
          (!patterns->empty() && (!declared.empty() || names.values() || names.open_choice() != nullptr)))
        give_up(schemas, *patterns, "other names or patterns are beside it");
    }
    if (schemas.is_closed()) return std::nullopt;
    const bool in_json = syntax == Syntax::kJson || syntax == Syntax::kXmlValue;
    Written name;
    if (!declared.empty() || (!in_json && regexes.empty() && schemas.all("propertyNames").empty())) {
      name = write_other_name(ebnf_, declared, !in_json);
      if (in_json) name = quoted(*name, Syntax::kJson);
    } else {
      name = regexes.empty() ? value(names.with(kAnyString), syntax_within(syntax))
                             : string(names, syntax_within(syntax), regexes);
    }
    const Written written = value(schemas.member({}), syntax_within(syntax));
    return name && written ? Written(member(*name, *written, syntax)) : std::nullopt;
  }

  Written object(const Subschemas& schemas, Syntax syntax) {
    std::vector<std::string_view> names = schemas.names();
    if (syntax == Syntax::kGemma) std::ranges::sort(names);  // As its template does.
    const bool is_object = schemas.meant_types() == kObject;
    std::vector<Member> members;
    for (const std::string_view name : names) {
      const bool required = schemas.is_required(name);
      const Written written = value(schemas.member(name), syntax_within(syntax), required && is_object);
      if (!written && required) return std::nullopt;
      if (written) members.push_back({member(constant_name(name, syntax), *written, syntax), required});
    }
    const Written other = other_member(schemas, names, syntax);
    const Count count = schemas.count("minProperties", "maxProperties");
    const std::int64_t required = std::ranges::count(members, true, &Member::required);
    check_object(schemas, names, count.least > std::max<std::int64_t>(required, 1),
                 count.most < std::ssize(members));

    // From the last member back: what may follow once one is written, and what may come first.
    const std::int64_t others = count.most < kUnbounded ? count.most - std::ssize(members) : kUnbounded;
    Expression rest = kNothing;
    Written first;
    if (other && others > 0) {
      const Expression more = comma(syntax) + ' ' + *other;
      first = ebnf_.rule(*other + ' ' + ebnf_.repeat(more, {0, others - (others < kUnbounded ? 1 : 0)}));
      rest = ebnf_.repeat(more, {0, others});
    }
    bool may_end = true;
    int optional = 0;
    for (const auto& [text, is_required] : std::vector(members.rbegin(), members.rend())) {
      if (optional = is_required ? 0 : optional + 1; optional > kMostOptional)
        throw std::invalid_argument(
            fmt::format("it has over {} optional properties in a row", kMostOptional));
      may_end &= !is_required;
      first = ebnf_.rule(is_required || !first ? fmt::format("{} {}", text, rest)
                                               : fmt::format("{} {} | {}", text, rest, *first));
      rest = ebnf_.repeat(fmt::format("{} {}", comma(syntax), *first), {may_end ? 0 : 1, 1});
    }
    const bool may_be_empty = may_end && count.least == 0;
    if (first) return enclosed("{}", *first, may_be_empty, syntax);
    return may_be_empty ? Written(syntax == Syntax::kXml ? kNothing : literal("{}")) : std::nullopt;
  }

  void check_object(const Subschemas& schemas, std::span<const std::string_view> names, bool too_few,
                    bool too_many) {
    for (const Json* least : schemas.all("minProperties")) {
      if (too_few) give_up(schemas, *least);
    }
    for (const Json* most : schemas.all("maxProperties")) {
      if (too_many) give_up(schemas, *most);
    }
    for (const Json* schema : schemas.all("propertyNames")) {
      if (!names.empty() && *schema != kAnyString) give_up(schemas, *schema, "names are declared beside it");
    }
  }

  Ebnf& ebnf_;
  std::map<std::pair<Subschemas, Syntax>, Rule> rules_;
  std::map<std::string, Written> matches_;
  std::set<const Json*> given_up_;
  int depth_ = 0;
  int forced_from_ = 0;  // The depth from which each value has forced the next.
};

}  // namespace

WrittenValue write_value(Ebnf& ebnf, const Json& schema, Syntax syntax, bool only_objects) {
  Subschemas root = Subschemas(schema, ebnf).with(schema);
  if (only_objects) root = root.with(kAnyObject);
  ValueWriter writer(ebnf);
  const Written written = writer.value(root, syntax);
  if (!written)
    throw std::invalid_argument(fmt::format("no {} satisfies it", only_objects ? "object" : "value"));
  return {*written, std::move(writer.unenforced)};
}

Expression white_space(Ebnf& ebnf) { return ebnf.rule(R"("" | " " | "\n" [ \t]{0,32})"); }

}  // namespace longreach::grammar
