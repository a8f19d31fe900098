#include "engine/grammar/turn.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "engine/grammar/automaton.h"
#include "engine/grammar/value.h"
#include "models/printable.h"

namespace longreach::grammar {
namespace {

constexpr std::size_t kMostWarnings = 8;
constexpr std::size_t kLongestName = 128;

class TurnWriter {
 public:
  TurnWriter(const AnswerForm& form, const OutputFormat& format) : form_(form), format_(format) {}

  WrittenTurn write() && {
    if (format_.must_call && format_.functions.empty())
      throw std::invalid_argument("A call cannot be required without a function.");
    const std::optional<Expression> content =
        format_.must_call
            ? std::nullopt
            : std::optional(std::visit([&](const auto& kind) { return write(kind); }, format_.content));
    std::vector<Expression> calls;
    calls.reserve(format_.functions.size());
    for (const Function& function : format_.functions) calls.push_back(write_call(function));
    const std::optional<Expression> call = ebnf_.choice(calls);
    const Starts starts = form_.reasoning == ReasoningSyntax::kHarmony
                              ? harmony(content, call)
                              : after_reasoning(answer(content, call));
    const auto from = [](Reasoning start) {
      return fmt::format(R"(({} | {} " "?))", literal(std::string(1, start_byte(start, false))),
                         literal(std::string(1, start_byte(start, true))));
    };
    const Expression turn = ebnf_.rule(fmt::format(
        "{} {} | {} {} | {} {} | {} {}", from(Reasoning::kNever), starts.never, from(Reasoning::kPossible),
        starts.possible, from(Reasoning::kBegun), starts.begun, from(Reasoning::kOver), starts.over));
    return {std::move(ebnf_).finish(turn), std::move(warnings_)};
  }

 private:
  // For each value of Reasoning.
  struct Starts {
    Expression never;
    Expression possible;
    Expression begun;
    Expression over;
  };

  bool has(char marker) const {
    return std::ranges::any_of(form_.markers, [&](const auto& entry) { return entry.second == marker; });
  }
  Expression marker_or(char marker, std::string_view text) const {
    return has(marker) ? marker_token(marker) : literal(text);
  }
  bool is_free() const { return allows_any_text(format_); }
  Expression gap() { return ebnf_.rule(R"([ \n]{0,3})"); }

  Expression write_schema(const JsonSchema& schema, std::string_view subject, Syntax syntax,
                          bool only_objects) try {
    const auto [expression, unenforced] = write_value(ebnf_, parse_schema(schema.text), syntax, only_objects);
    if (schema.strict && !unenforced.empty())
      throw std::invalid_argument(unenforced.front() + ". Leave that out, and check the answer yourself");
    for (const std::string& clause : unenforced) {
      if (warnings_.size() < kMostWarnings) warnings_.push_back(fmt::format("In {}, {}.", subject, clause));
    }
    return expression;
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("Cannot use {}: {}.", subject, error.what()));
  }

  // Where JSON that is the whole answer is taken for a call, text must not start as that does. Nor may it
  // start with <think>, <response> or <answer>, which are taken off what follows.
  Expression write(std::monostate /*any*/) {
    if (format_.functions.empty() || !form_.tools.calls_in_text) return ebnf_.text_without({});
    return ebnf_.optional(fmt::format(R"({0} ([^{1}{{\[<] | "<" [^{1}tra] | "[" {0} [^{1}{{]) {2})",
                                      ebnf_.rule(R"([ \t\r\n]*)"), R"(\u0000-\u0020)",
                                      ebnf_.text_without({"<tool_call>"})));
  }

  Expression write(const JsonSchema& schema) {
    return write_schema(schema, "the schema", Syntax::kJson, false);
  }

  Expression write(const Regex& regex) try {
    if (const auto written =
            write_matches(ebnf_, parse_regex(regex.text, Search::kNever), {}, Spelling::kRaw))
      return *written;
    throw std::invalid_argument("no printable text matches it");
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("Cannot use the regular expression: {}.", error.what()));
  }

  Expression write(const Choices& choices) try {
    std::vector<Expression> texts;
    for (const std::string& text : choices.texts) {
      if (!can_be_raw(text)) throw std::invalid_argument("one has a control character");
      texts.push_back(literal(text));
    }
    if (texts.empty()) throw std::invalid_argument("there is none");
    return *ebnf_.choice(texts);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("Cannot use the choices: {}.", error.what()));
  }

  // Without what opens and closes it.
  Expression write_call(const Function& function) {
    const auto is_odd = [](char byte) {
      return byte >= 0 &&
             (byte <= ' ' || std::string_view("\"\\<>[]{}").find(byte) != std::string_view::npos);
    };
    if (function.name.empty() || function.name.size() > kLongestName ||
        std::ranges::any_of(function.name, is_odd))
      throw std::invalid_argument(fmt::format(
          "A function's name must have 1 to {} bytes, and no space, quote or bracket.", kLongestName));
    const Expression name = literal(function.name);
    const Expression arguments =
        write_schema(function.parameters, "the parameters of " + models::printable(function.name),
                     form_.calls == CallSyntax::kXml     ? Syntax::kXml
                     : form_.calls == CallSyntax::kGemma ? Syntax::kGemma
                                                         : Syntax::kJson,
                     true);
    switch (form_.calls) {
      case CallSyntax::kXml:
        return fmt::format(R"("<function=" {} ">\n" {} "</function>")", name, arguments);
      case CallSyntax::kGemma:
        return fmt::format(R"("call:" {} {})", name, arguments);
      case CallSyntax::kNamed:
        return fmt::format("{} ({} [a-zA-Z0-9]{{9}})? {} {}", name, marker_token(kQuoteMarker),
                           marker_token(kArgumentsMarker), arguments);
      case CallSyntax::kHarmony:  // The recipient stands before the channel or after it.
        return fmt::format(
            R"(({0} "commentary to=functions." {1} | " to=functions." {1} {0} "commentary") " "? ((" " | {2}) "json")? {3} {4})",
            marker_token(kChannelMarker), name, marker_token(' '), marker_token(kBodyMarker), arguments);
      default:
        return fmt::format(
            R"("{{" {0} "\"name\":" " "? "\"" {1} "\"," {0} ("\"arguments\":" | "\"parameters\":") " "? {2} {0} "}}")",
            white_space(ebnf_), name, arguments);
    }
  }

  Expression several(const Expression& one, const Expression& separator) {
    return ebnf_.rule(format_.parallel_calls ? one + ' ' + ebnf_.repeat(separator + ' ' + one, {}) : one);
  }

  Expression list_of(const Expression& call) {
    const Expression space = white_space(ebnf_);
    return ebnf_.rule(
        fmt::format(R"("[" {0} {1} {0} "]" | {2})", space, several(call, R"("," )" + space), call));
  }

  // Those that a token or a tag opens, which may follow text.
  Expression opened_calls(const Expression& call) {
    const Expression open = marker_or(kCallMarker, "<tool_call>");
    const Expression close = marker_or(kCallEndMarker, "</tool_call>");
    switch (form_.calls) {
      case CallSyntax::kGemma:
        return several(fmt::format("{} {} {}", open, call, close), kNothing);
      case CallSyntax::kNamed:
        return several(open + ' ' + call, kNothing);
      case CallSyntax::kList:
        return ebnf_.rule(fmt::format(
            "{0} {1} {2} {3}", open, gap(), list_of(call),
            has(kCallMarker) ? ebnf_.optional(marker_token(kCallEndMarker)) : gap() + ' ' + close));
      default:
        return several(fmt::format("{0} {1} {2} {1} {3}", open, gap(), call, close), gap());
    }
  }

  Expression answer(const std::optional<Expression>& content, const std::optional<Expression>& call) {
    if (!call) return *content;
    const Expression opened = opened_calls(*call);
    std::vector<Expression> ways{gap() + ' ' + opened + ' ' + gap()};
    if (content) ways.push_back(*content);
    if (is_free()) ways.push_back(*content + ' ' + ways.front());
    // A family that writes its calls between tags keeps to those when it must call.
    const bool writes_json =
        form_.calls == CallSyntax::kList || (is_free() && form_.calls == CallSyntax::kBlocks);
    if (form_.tools.calls_in_text && writes_json) ways.push_back(gap() + ' ' + list_of(*call));
    return *ebnf_.choice(ways);
  }

  Starts after_reasoning(const Expression& answer) {
    const Expression thought = ebnf_.text_without(
        has(kThinkEndMarker) ? std::vector<std::string>() : std::vector<std::string>{"</think>"});
    const Expression rest = ebnf_.rule(
        fmt::format("{} {} {} {}", thought, marker_or(kThinkEndMarker, "</think>"), gap(), answer));
    return {answer, fmt::format("({} | {} {} {})", answer, gap(), marker_or(kThinkMarker, "<think>"), rest),
            rest, answer};
  }

  Starts harmony(const std::optional<Expression>& content, const std::optional<Expression>& call) {
    const Expression channel = marker_token(kChannelMarker);
    const Expression body = marker_token(kBodyMarker);
    const Expression next =
        fmt::format(R"({} {} "assistant")", marker_token(kBodyEndMarker), marker_token(kHeaderMarker));
    const Expression text = ebnf_.text_without({});
    std::vector<Expression> ways;
    if (content)
      ways.push_back(
          fmt::format(R"({} "final" (" "? {} "json")? {} {})", channel, marker_token(' '), body, *content));
    if (call) ways.push_back(*call);
    if (call && is_free())
      ways.push_back(fmt::format(R"({} "commentary" {} {} {} {})", channel, body, text, next, *call));
    const Expression last = *ebnf_.choice(ways);
    const Expression rest = ebnf_.rule(fmt::format("{} {} {}", text, next, last));
    const Expression within = content ? *content : next + ' ' + last;
    return {within, fmt::format(R"(({} | {} "analysis" {} {}))", last, channel, body, rest), rest, within};
  }

  const AnswerForm& form_;
  const OutputFormat& format_;
  Ebnf ebnf_;
  std::vector<std::string> warnings_;
};

}  // namespace

WrittenTurn write_turn(const AnswerForm& form, const OutputFormat& format) {
  return TurnWriter(form, format).write();
}

}  // namespace longreach::grammar
