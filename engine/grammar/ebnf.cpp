#include "engine/grammar/ebnf.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "engine/request.h"

namespace longreach::grammar {
namespace {

constexpr char kFirstStandIn = 0x10;
constexpr char kLastStandIn = 0x1A;

// Costs are in bytes of EBNF. XGrammar writes out a repetition up to kUnrolledCopies.
constexpr std::int64_t kMostCost = 2 << 20;
constexpr std::int64_t kUnrolledCopies = 128;
constexpr std::int64_t kCopyCost = 16;
// A step takes time with their square.
constexpr std::size_t kMostAlternatives = 2048;

}  // namespace

Expression literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char byte : text) {
    const bool escaped = (byte >= 0 && byte < ' ') || byte == '"' || byte == '\\';
    quoted += escaped ? fmt::format("\\u{:04x}", int{byte}) : std::string(1, byte);
  }
  return quoted + '"';
}

bool can_be_raw(std::string_view text) {
  return std::ranges::none_of(text, [](char byte) {
    return byte >= 0 && byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
  });
}

std::string one_then(std::span<const Expression> alternatives, const Expression& next) {
  return fmt::format("{} {}", fmt::join(alternatives, ' ' + next + " | "), next);
}

char stand_in_for(char marker) {
  return is_marker(marker) ? static_cast<char>(kFirstStandIn + (marker - kCallMarker)) : kLastStandIn;
}

bool is_stand_in(char byte) { return kFirstStandIn <= byte && byte <= kLastStandIn; }

Expression marker_token(char marker) { return literal(std::string(1, stand_in_for(marker))); }

Expression Ebnf::rule(const std::string& body) {
  const auto [entry, added] = names_.try_emplace(body);
  if (added) define(entry->second = declare(), body);
  return entry->second;
}

Expression Ebnf::declare() { return fmt::format("r{}", rules_++); }

void Ebnf::define(const Expression& name, std::string_view body) {
  spend(std::ssize(name) + std::ssize(body));
  text_ += fmt::format("{} ::= {}\n", name, body);
}

std::optional<Expression> Ebnf::choice(std::span<const Expression> alternatives) {
  if (alternatives.empty()) return std::nullopt;
  if (alternatives.size() > kMostAlternatives)
    throw std::invalid_argument(fmt::format("it has a choice among over {} alternatives", kMostAlternatives));
  return rule(fmt::to_string(fmt::join(alternatives, " | ")));
}

Expression Ebnf::optional(const std::string& body) { return rule(kNothing + " | " + body); }

Expression Ebnf::repeat(const std::string& body, Count count) {
  if (count.most == 0) return kNothing;
  if (count.most == 1) return count.least == 1 ? rule(body) : optional(body);
  const bool bounded = count.most < kUnbounded;
  const std::int64_t known = rules_;
  Expression name = rule(count == Count() ? fmt::format("({})*", body)
                                          : fmt::format("({}){{{},{}}}", body, count.least,
                                                        bounded ? std::to_string(count.most) : ""));
  if (rules_ > known) spend(kCopyCost * std::min(bounded ? count.most : count.least, kUnrolledCopies));
  return name;
}

Expression Ebnf::loop(std::span<const Expression> alternatives, std::optional<std::int64_t> characters) {
  const std::string limit = characters ? fmt::format("[max_chars={}]", *characters) : "";
  const auto [entry, added] = names_.try_emplace(limit + one_then(alternatives, "*"));
  if (!added) return entry->second;
  const Expression& name = entry->second = declare();
  define(name + limit, characters ? loop(alternatives) : kNothing + " | " + one_then(alternatives, name));
  return name;
}

Expression Ebnf::text_without(std::vector<std::string> excluded) {
  for (char byte = kFirstStandIn; byte <= kLastStandIn; ++byte) excluded.emplace_back(1, byte);
  std::ranges::transform(excluded, excluded.begin(), literal);
  return rule(
      fmt::format("TagDispatch(loop_after_dispatch=false, excludes=({}))", fmt::join(excluded, ", ")));
}

void Ebnf::spend(std::int64_t cost) {
  if (cost_ += cost; cost_ > kMostCost)
    throw std::invalid_argument("its grammar is too large. Use fewer properties, alternatives or bounds");
}

std::string Ebnf::finish(std::string_view root) && {
  define("root", root);
  return std::move(text_);
}

}  // namespace longreach::grammar
