#include "engine/grammar.h"

#include <gmock/gmock.h>

#include <chrono>
#include <regex>

#include "engine/grammar/matcher.h"
#include "engine/scheduler/sampler.h"
#include "tests/engine/tiny_model.h"

// What a grammar must allow. That it allows nothing else is also tested on the server, with random weights.
namespace longreach {
namespace {

using test::TinyModel;

const Model& byte_model() {
  static const TinyModel kModel(test::TinyShape{.layers = 1});
  return *kModel;
}

GrammarMatcher matcher_of(const Grammar& grammar, bool drops_space = false) {
  return {byte_model().impl(), grammar, {}, Reasoning::kNever, drops_space};
}

bool accepts(const Grammar& grammar, std::string_view text, bool drops_space = false) {
  GrammarMatcher matcher = matcher_of(grammar, drops_space);
  for (const char byte : text) {
    const Token token = static_cast<unsigned char>(byte);
    const bool allowed = matcher.allows(token);
    EXPECT_EQ(std::ranges::binary_search(matcher.allowed(), token), allowed) << text;
    if (!allowed) return false;
    matcher.accept(token);
  }
  return matcher.allows(TinyModel::kTurnEnd);
}

Grammar of_schema(std::string schema) { return {byte_model(), {JsonSchema{std::move(schema)}}}; }

TEST(Grammar, AllowsJsonAsItIsUsuallyWritten) {
  const auto any = json_grammar(byte_model());
  for (const char* text : {"{}", R"({"a":[1,-0.5e+10,true,null],"b":{"":[]}})", "{\n  \"a\": [\n\t1\n  ]\n}",
                           R"({ "鲸": "\"\\\/\n\u00e9\uD83D\udc0b🐋" })"})
    EXPECT_TRUE(accepts(*any, text)) << text;
  for (const char* text :
       {"[]", "{", "{} ", " {}", "{\n\n}", R"({"a":01})", R"({"a":1,})", "{\"\t\":1}", R"({"\ud83d":1})",
        "{\"\xED\xA0\x80\":1}", "{\"\xC0\x80\":1}", "{\"\xF4\x90\x80\x80\":1}"})
    EXPECT_FALSE(accepts(*any, text)) << text;
  EXPECT_TRUE(accepts(*any, " {}", true));
}

TEST(Grammar, AllowsJustTheNumbersOfARange) {
  struct Case {
    const char* schema;
    bool (*holds)(int hundredths);
  };
  const Case cases[] = {
      {R"({"type": "number", "minimum": -1.25, "exclusiveMaximum": 10.1})",
       [](int n) { return n >= -125 && n < 1010; }},
      {R"({"type": "number", "exclusiveMinimum": 0, "maximum": 1e300})", [](int n) { return n > 0; }},
      {R"({"type": "number", "maximum": -0.07, "multipleOf": 0.25})",
       [](int n) { return n < 0 && n % 25 == 0; }},
      {R"({"type": "integer", "minimum": -2.5, "exclusiveMaximum": 11})",
       [](int n) { return n % 100 == 0 && n > -250 && n < 1100; }},
      {R"({"type": "integer", "multipleOf": 1.5})", [](int n) { return n % 300 == 0; }}};
  for (const auto& [schema, holds] : cases) {
    const Grammar grammar = of_schema(schema);
    for (int n = -1300; n <= 1300; n += std::abs(n) < 130 ? 1 : 5) {
      const std::string text = fmt::format("{}", n / 100.0);
      ASSERT_EQ(accepts(grammar, text), holds(n)) << text << " in " << schema;
    }
  }
  // A reader would round it to the bound.
  EXPECT_FALSE(accepts(of_schema(R"({"type": "number", "exclusiveMaximum": 1})"), "0.99999999999999999"));
}

TEST(Grammar, AllowsJustTheDaysOfTheCalendar) {
  const Grammar dates = of_schema(R"({"type": "string", "format": "date"})");
  for (const int year : {1900, 2000, 2023, 2024}) {
    for (unsigned month = 0; month <= 13; ++month) {
      for (const unsigned day : {0, 1, 19, 28, 29, 30, 31, 32}) {
        const std::string text = fmt::format(R"("{}-{:02}-{:02}")", year, month, day);
        ASSERT_EQ(accepts(dates, text),
                  (std::chrono::year(year) / std::chrono::month(month) / std::chrono::day(day)).ok())
            << text;
      }
    }
  }
}

std::vector<std::string> short_texts() {
  std::vector<std::string> texts{""};
  for (std::size_t i = 0; texts[i].size() < 4; ++i) {
    for (const char next : std::string_view("ab1-")) texts.push_back(texts[i] + next);
  }
  return texts;
}

TEST(Grammar, MatchesAsTheStandardLibraryDoes) {
  const std::vector<std::string> texts = short_texts();
  for (const char* regex : {"^(?!-)(?!.*--|1$)(?=.*1)[^b]*", R"((\w+-?)*)", "a*b+1?", "^(?:a|b1){1,2}$|^-$",
                            R"([^a\d]{2,}|\w\W)", R"([a-b-]\x31.{0}(|a)+?)"}) {
    const Grammar grammar(byte_model(), {Regex{regex}});
    const std::regex oracle(regex);
    for (const std::string& text : texts)
      ASSERT_EQ(accepts(grammar, text), std::regex_match(text, oracle)) << text << regex;
  }
}

TEST(Grammar, AllowsJustWhatSeveralPatternsAndALengthDo) {
  struct Case {
    const char* schema;
    const char* regex;
  };
  const Case cases[] = {
      {R"({"pattern": "^a+b+$", "maxLength": 3})", "ab|aab|abb"},
      {R"({"pattern": "^([ab]+-?)*$", "maxLength": 3})", "(?=.{0,3}$)([ab]+-?)*"},
      {R"({"pattern": "^a(-b+)*$", "maxLength": 9})", "a(-b+)*"},
      {R"({"allOf": [{"pattern": "a"}, {"pattern": "[0-9]"}], "minLength": 3})", "(?=.*a)(?=.*1).{3,}"},
      {R"({"format": "hostname", "pattern": "^(?!a).*1$"})", R"((?!a)(?=.*1$)\w+(-\w+)*)"},
      {R"({"format": "own", "pattern": "^b+$"})", "b+"}};
  for (const auto& [schema, regex] : cases) {
    const Grammar grammar = of_schema(fmt::format(R"({{"type": "string", "allOf": [{}]}})", schema));
    const std::regex oracle(regex);
    for (const std::string& text : short_texts())
      ASSERT_EQ(accepts(grammar, '"' + text + '"'), std::regex_match(text, oracle)) << text << schema;
  }
}

TEST(Grammar, ForbidsWhatPythonsLookaheadsWould) {
  const Grammar grammar = of_schema(R"({"type": "string", "pattern": "^(?!.*a$)[^c]*"})");
  EXPECT_TRUE(accepts(grammar, R"("\rb")"));
  for (const char* text : {R"("\ra")", R"("a\n")"}) EXPECT_FALSE(accepts(grammar, text)) << text;
}

TEST(Grammar, CountsLongRepetitions) {
  const Grammar grammar(byte_model(), {Regex{"[ab]{70,140}b{0,40}"}});
  for (const int first : {0, 69, 70, 140, 141}) {
    for (const int second : {0, 40, 41, 110, 111, 180, 181}) {
      const bool matches = first <= 140 && first + second >= 70 && first + second <= 180;
      EXPECT_EQ(accepts(grammar, std::string(first, 'a') + std::string(second, 'b')), matches)
          << first << ' ' << second;
    }
  }
}

TEST(Grammar, AllowsWhatASchemaLeavesOpen) {
  const Grammar some =
      of_schema(R"({"properties": {"a": {}, "ab": {"type": "null"}, "c": {}}, "required": ["ab"],
                                     "additionalProperties": {"type": "integer"}})");
  for (const char* text : {R"({"ab":null})", R"({"a":[],"ab":null,"c":"","abc":1,"b":2})"})
    EXPECT_TRUE(accepts(some, text)) << text;
  for (const char* text : {R"({"a":1})", R"({"ab":null,"ab":1})"}) EXPECT_FALSE(accepts(some, text)) << text;

  const Grammar link = of_schema(R"({"type": "string", "pattern": "^https:", "maxLength": 200})");
  EXPECT_TRUE(accepts(link, "\"https:" + std::string(193, 'a') + "\\n\""));
  EXPECT_FALSE(accepts(link, "\"https:" + std::string(195, 'a') + "\""));
}

TEST(Grammar, ServesOnlyItsOwnModel) {
  const TinyModel other(test::TinyShape{.layers = 1});
  EXPECT_THROW(matcher_of(*json_grammar(*other)), std::invalid_argument);
}

TEST(Sampler, DrawsAsIfOnlyTheAllowedTokensWereThere) {
  const Grammar grammar(byte_model(), {Choices{{"a", "b", "c"}}});
  GrammarMatcher matcher = matcher_of(grammar);
  std::vector<float> logits(TinyModel::kVocabulary, -30);
  Likeliest likeliest{.floor = -20};
  for (const auto& [token, weight] : {std::pair{'a', 5.0F}, {'b', 3.0F}, {'c', 2.0F}, {'x', 10.0F}}) {
    likeliest.tokens.push_back(token);
    likeliest.logits.push_back(logits[token] = std::log(weight));
  }
  const std::pair<SamplingOptions, double> shares_of_b[] = {{{.temperature = 0}, 0},
                                                            {{.temperature = 1}, 0.3},
                                                            {{.temperature = 1, .top_k = 2}, 0.375},
                                                            {{.temperature = 1, .top_p = 0.7F}, 0.375},
                                                            {{.temperature = 1, .min_p = 0.5F}, 0.375}};
  constexpr int kDraws = 4000;
  for (const auto& [options, share] : shares_of_b) {
    Sampler sampler(options);
    Sampler twin(options);
    std::map<Token, int> counts;
    for (int i = 0; i < kDraws; ++i) {
      const Token token = sampler.pick(logits, &matcher);
      ++counts[token];
      if (twin.suits_likeliest()) {
        ASSERT_EQ(twin.pick(likeliest, &matcher), token);
      }
    }
    EXPECT_EQ(counts['a'] + counts['b'] + counts['c'], kDraws);
    EXPECT_NEAR(counts['b'], share * kDraws, 100);  // Over three standard deviations.
  }
}

}  // namespace
}  // namespace longreach
