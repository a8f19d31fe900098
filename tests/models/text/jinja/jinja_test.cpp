#include <gmock/gmock.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "models/text/jinja/error.h"
#include "models/text/jinja/interpreter.h"

namespace longreach::models::jinja {
namespace {

using testing::HasSubstr;

struct Case {
  std::string_view source;
  std::string_view expected;
};

// Renders with a user's text in `text`, and shows what is not markup «like this».
std::string run(std::string_view source, std::string_view text = " Ab,é\n") {
  Collection variables;
  variables.set(Value::markup("text"), Value(Text(text, false)));
  std::string shown;
  for (const Segment& segment : render(parse(source), variables)) {
    shown += segment.markup ? segment.text : "«" + segment.text + "»";
  }
  return shown;
}

std::string error_of(std::string_view source) {
  try {
    return "no error, but " + run(source).substr(0, 100);
  } catch (const Error& error) {
    return error.what();
  }
}

void expect_outputs(std::initializer_list<Case> cases) {
  for (const auto& [source, expected] : cases) EXPECT_EQ(run(source), expected) << source;
}

void expect_errors(std::initializer_list<Case> cases) {
  for (const auto& [source, expected] : cases) {
    EXPECT_THAT(error_of(source), HasSubstr(std::string(expected))) << source.substr(0, 200);
  }
}

std::string repeat(std::string_view piece, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += piece;
  return result;
}

TEST(Jinja, ControlsWhiteSpace) {
  expect_outputs({
      {"a\n\n", "a\n"},
      {"a\r\nb\rc\r\n", "a\nb\nc"},
      {"  {% if true %}\n  a\n\t{% endif %}\nb", "  a\nb"},
      {"a {% if true %} b {% endif %} c", "a  b  c"},
      {"{% if true %}\n  {% if true %}a{% endif %}{% endif %}", "a"},
      {"  {{ 1 }}\n  {{ 2 }}  {% if true %}{% endif %}.", "  1\n  2  ."},
      {"a \n {{- 1 -}} \n b \n {%- if true -%} \n c {%- endif %}", "a1bc"},
      {"a\n  {%+ if true +%}\nb{% endif %}", "a\n  \nb"},
      {"a\n  {# {{ x }} #}\nb {#- y -#} c", "a\nbc"},
      {"{ a } }} %} {", "{ a } }} %} {"},
  });
}

TEST(Jinja, ReadsAndPrintsLiterals) {
  expect_outputs({
      {R"({{ 'a\n\t\\\'' "\"}}" }})", "a\n\t\\'\"}}"},
      {R"({{ '\x41\u00e9\U0001F600\101\d' }})", "Aé😀A\\d"},
      {"{{ 1.0 }} {{ 2.5e-7 }} {{ 1e16 }} {{ 12 }}", "1.0 2.5e-07 1e+16 12"},
      {"{{ none }} {{ True }} {{ false }} [{{ missing }}]", "None True False []"},
      {"{{ [1, 'a', (2,), (), {'k': {'j': none}},] }}", "[1, 'a', (2,), (), {'k': {'j': None}}]"},
      {R"({{ ["it's", '"\'', '\n\x00é\xa0'] }})", R"(["it's", '"\'', '\n\x00é\xa0'])"},
  });
}

TEST(Jinja, ComputesAsPythonDoes) {
  expect_outputs({
      {"{{ 1 + 2 * 3 - -4 }} {{ 7 / 2 }} {{ 1 - 2 - 3 }} {{ true + 1 }}", "11 3.5 -4 2"},
      {"{{ -7 // 2 }} {{ -7 % 2 }} {{ 7 % -2 }} {{ 7 // -1 }} {{ -7.5 // 2 }} {{ -7.5 % 2 }}",
       "-4 1 -1 -7 -4.0 0.5"},
      {"{{ 'a' ~ 2 * 3 ~ missing }} {{ 'ab' * 2 }} {{ 2 * [1] + [2] }}", "a6 abab [1, 1, 2]"},
      {"{{ 'a' + ' b ' | trim + 'c' }} {{ -1 | abs }}", "abc 1"},
      {"{{ 1 < 2 <= 2 }} {{ 3 > 2 > 2 }} {{ 1 == 1.0 }} {{ [1, 2] < [1, 3] }}", "True False True True"},
      {"{{ {'a': 1, 'b': 2} == {'b': 2, 'a': 1} }} {{ [1] == (1,) }}", "True False"},
      {"{{ 'b' in 'abc' }} {{ 2 not in [1] }} {{ 'k' in {'k': 0} }} {{ 1 in missing }}",
       "True True True False"},
      {"{{ '' or 'a' }} {{ 0 and missing.x }} {{ not 1 == 2 }}", "a 0 True"},
      {"{{ 1 if false else 2 if true else 3 }}[{{ 1 if false }}]", "2[]"},
      {"{{ [1, 2][-1] }}{{ [1][5] }}{{ {'a': [[7]]}.a.0.0 }}{{ none.x }}{{ 'añb'[1] }}", "27ñ"},
      {"{{ [1, 2, 3][1:] }} {{ [1, 2, 3][::-2] }} {{ [1, 2][5:-9:-1] }} {{ [][::-1] }}",
       "[2, 3] [3, 1] [2, 1] []"},
      {"{{ 'añb😀'[1:-1] }} {{ 'añb'[::-1] }} [{{ 'abc'[2:1] }}]", "ñb bña []"},
  });
}

TEST(Jinja, RunsTags) {
  expect_outputs({
      {"{% for x in [0, 1, 2] %}{% if x == 0 %}a{% elif x == 1 %}b{% else %}c{% endif %}{% endfor %}", "abc"},
      {"{% for x in 'ab' %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ loop.revindex0 }}"
       "{{ loop.length }}{{ loop.first }}{{ loop.last }}{{ loop.previtem }}{{ loop.nextitem }} {% endfor %}",
       "10212TrueFalseb 21102FalseTruea "},
      {"{% for x in range(9) if x is odd %}{{ x }}{{ ',' if not loop.last }}{% endfor %}", "1,3,5,7"},
      {"{% for x in missing %}a{% else %}b{% endfor %}", "b"},
      {"{% for k, v in {'b': 1, 'a': 2}.items() %}{{ k }}{{ v }}{% endfor %}", "b1a2"},
      {"{% for x in range(5, 0, -1) %}{% if x == 4 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}"
       "{{ x }}{% endfor %}",
       "53"},
      {"{% set n = 0 %}{% for x in [1, 2] %}{% set n = n + x %}{{ n }}{% endfor %}{{ n }}", "120"},
      {"{% set ns = namespace(n=0) %}{% for x in [1, 2] %}{% set ns.n = ns.n + x %}{% endfor %}{{ ns.n }}",
       "3"},
      {"{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ a }}{{ b }}", "12"},
      {"{% set s | upper %}a{{ 1 }}{% endset %}{{ s }}{% filter trim | upper %} b {% endfilter %}", "A1B"},
      {"{% macro m(a, b=a + 1, c=0) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ m(1) }} {{ m(1, c=5) }}",
       "120 125"},
      {"{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(3) }}", "3210"},
      {"{% macro m() %}{{ x }}{% endmacro %}{% set x = 1 %}{% for x in [2] %}{{ m() }}{% endfor %}", "1"},
      {"{% generation %}a{% endgeneration %}", "a"},
  });
}

TEST(Jinja, HasFilters) {
  expect_outputs({
      {"{{ 'añ' | length }}{{ {'a': 1} | count }}{{ missing | length }}", "210"},
      {"{{ missing | default('a') }}{{ '' | default('b') }}{{ '' | d('c', true) }}{{ none | d(1) }}",
       "acNone"},
      {"{{ '12' | int + '2.9' | int + 'x' | int(5) }} {{ '1.5' | float }} {{ 'x' | float }}", "19 1.5 0.0"},
      {"{{ 'éA b' | upper }} {{ 'ÉA' | lower }} {{ 'éA b' | capitalize }} {{ 'éA b' | title }}",
       "ÉA B éa Éa b Éa B"},
      {"{{ [1, 2] | first }}{{ 'ab' | last }}{{ [] | first }}{{ [1, 2] | reverse | join('-') }}", "1b2-1"},
      {"{{ ['b', 'A', 'a'] | sort }} {{ ['b', 'B'] | unique | list }}", "['A', 'a', 'b'] ['b']"},
      {"{{ [2, 3, 1] | min }}{{ [2, 3, 1] | max }}{{ [2, 3, 1] | sum }}", "136"},
      {"{{ {'b': 1, 'a': 2} | dictsort }} {{ {'a': 1} | items | list }}", "[('a', 2), ('b', 1)] [('a', 1)]"},
      {"{{ [0, 1, 2] | select | list }} {{ [1, 2] | reject('equalto', 1) | list }}", "[1, 2] [2]"},
      {"{{ [{'a': 1}, {'a': 2}, {}] | selectattr('a', 'in', [2]) | list }}", "[{'a': 2}]"},
      {"{{ [{'a': {'b': 1}}, {'a': {}}] | map(attribute='a.b', default=0) | map('string') | list }}",
       "['1', '0']"},
      {R"({{ 'a\n\nb\n' | indent(2) }}|{{ 'a\nb' | indent('>', first=true) }})", "a\n\n  b\n|>a\n>b"},
  });
}

TEST(Jinja, WritesJsonAsTransformersDoes) {
  expect_outputs({
      {"{{ {'b': [1.0, none, true], 1: '<é>'} | tojson }}", R"({"b": [1.0, null, true], "1": "<é>"})"},
      {R"({{ '"\\\n\x01é😀' | tojson(ensure_ascii=true) }})", R"("\"\\\n\u0001\u00e9\ud83d\ude00")"},
      {"{{ {'a': [1, []]} | tojson(indent=1) }}", "{\n \"a\": [\n  1,\n  []\n ]\n}"},
      {"{{ {'b': 1, 'a': 2} | tojson(sort_keys=true, separators=(',', ':')) }}", R"({"a":2,"b":1})"},
  });
}

TEST(Jinja, HasTestsMethodsAndFunctions) {
  expect_outputs({
      {"{{ missing is defined }} {{ none is not none }} {{ 0 is false }} {{ true is number }}",
       "False False False True"},
      {"{{ '' is iterable }} {{ none is iterable }} {{ {} is mapping }} {{ 6 is divisibleby 3 }}",
       "True False True True"},
      {R"({{ '\u3000a\x1f'.strip() }}{{ 'ñéañ'.lstrip('éñ') }}{{ ' a '.rstrip() }})", "aañ a"},
      {"{{ ' a  b c '.split() }} {{ ' a  b c '.split(none, 1) }}", "['a', 'b', 'c'] ['a', 'b c ']"},
      {"{{ ',a,,'.split(',') }} {{ 'a,b,c'.split(',', 1) }}", "['', 'a', '', ''] ['a', 'b,c']"},
      {"{{ 'aaa'.replace('a', 'b', 2) }} {{ 'añ'.replace('', '-') }} {{ 'ñab'.find('b') }}", "bba -a-ñ- 2"},
      {"{{ 'ab'.startswith(('x', 'a')) }} {{ 'ab'.endswith('a') }} {{ '-'.join('ab') }}", "True False a-b"},
      {"{{ '{{{}}}{}'.format(1, 'a') }} {{ '{1}{0}'.format(1, 2) }}", "{1}a 21"},
      {"{% set d = dict(a=1) %}{{ d.get('a') }}{{ d.get('b') }}{{ d.get('b', 2) }}{{ d.values() | list }}",
       "1None2[1]"},
      {"{{ strftime_now is defined }} {{ strftime_now('%Y') | int > 2000 }}", "True True"},
  });
}

TEST(Jinja, KeepsTheOriginOfEveryByte) {
  expect_outputs({
      {"<{{ '[' + text ~ text + ']' }}>", "<[« Ab,é\n Ab,é\n»]>"},
      {"{{ (' <' + text) | trim }}", "<« Ab,é»"},
      {"{{ ('<' + text + '>')[:3] }}|{{ text[4] }}|{{ (text + '>')[::-2] }}", "<« A»|«é»|>«éb »"},
      {"{{ text.split(',') | join('|') }}{{ text.split()[0] }}", "« Ab»|«é\nAb,é»"},
      {"{{ text.replace(',', '<>') }}{{ '<x>' | replace('x', text) }}", "« Ab»<>«é\n»<« Ab,é\n»>"},
      {"{{ ('a' + text) | upper }}", "A« AB,É\n»"},
      {"{{ {text: ['a' + text]} | tojson(ensure_ascii=true) }}",
       R"({"« Ab,\u00e9\n»": ["a« Ab,\u00e9\n»"]})"},
      {"{{ [text] }}", R"(['« Ab,é\n»'])"},
      {"{% set s %}<{{ text }}>{% endset %}{{ s[:2] * 2 }}", "<« »<« »"},
      {"{% macro m(t) %}<{{ t }}>{% endmacro %}{{ m(text) | trim('<') }}", "« Ab,é\n»>"},
      {"{% for c in text[1:3] %}{{ c }}.{% endfor %}", "«A».«b»."},
      {"{{ '<{}>'.format(text) }}{{ text.format() | indent(1, true) }}", "<« Ab,é\n»> « Ab,é\n»"},
      {"{{ strftime_now(text) }}", "« Ab,é\n»"},
      {"<{{ text[:0] }}>", "<>"},
  });
}

TEST(Jinja, PassesInvalidUtf8Through) {
  EXPECT_EQ(run("{{ (text | trim | lower)[:9] | tojson }}", "\x80 A\xFF\xC3 "), "\"«\x80 a\xFF\xC3»\"");
}

TEST(Jinja, NamesTheLineOfASyntaxError) {
  expect_errors({
      {"\n{{ 1 + }}", "line 2: expected an expression, found '}}'"},
      {"{{ 1", "line 1: expected '}}', found the end"},
      {"{{ 'a\n\n", "line 1: a string is not closed"},
      {"\n\n{# a", "line 3: a comment is not closed"},
      {R"({{ '\u12' }})", "a bad escape"},
      {"{% if 1 %}\n{% endfor %}", "line 2: expected 'endif', found 'endfor'"},
      {"{% for x in y %}", "expected 'endfor', found the end"},
      {"{% endif %}", "'endif' has no opening tag"},
      {"{% include 'a' %}", "unknown tag 'include'"},
      {"{% for x in y %}{% macro m() %}{% break %}{% endmacro %}{% endfor %}", "'break' is outside a loop"},
      {"{{ f(a=1, 2) }}", "expected a name, found '2'"},
      {"{{ 99999999999999999999 }}", "fits in 64 bits"},
  });
}

TEST(Jinja, NamesWhatFailsAsItRuns) {
  expect_errors({
      {"\n\n{{ 1 | shout }}", "line 3: unknown filter 'shout'"},
      {"{{ 1 is loud }}", "unknown test 'loud'"},
      {"{{ shout() }}", "unknown function 'shout'"},
      {"{{ [].append(1) }}", "unknown method 'append' of a list"},
      {"{{ 'a' | trim(side=1) }}", "unexpected argument 'side' for 'trim'"},
      {"{{ 'a' | upper(1) }}", "too many arguments for 'upper'"},
      {"{{ [1] | selectattr }}", "too few arguments"},
      {"{{ missing.role }}", "cannot read 'role' of an undefined value"},
      {"{{ 'a' + none }}", "cannot apply '+' to a string and none"},
      {"{{ 'a' < 1 }}", "cannot order"},
      {"{{ 1 % 0 }}", "division by zero"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", "does not fit in 64 bits"},
      {"{{ [1][::0] }}", "step of zero"},
      {"{{ '{:>3}'.format(1) }}", "format takes only"},
      {"{{ missing | tojson }}", "cannot write an undefined value as JSON"},
      {"{% for x in none %}{% endfor %}", "expected something to loop over, found none"},
      {"{% set a, b = [1] %}", "expected 2 values to unpack, found 1"},
      {"{% set text.a = 1 %}", "expected a namespace, found a string"},
      {"{% set ns = namespace() %}{% for x in [1] %}{% macro m() %}{% endmacro %}{% set ns.m = m %}{% endfor "
       "%}"
       "{% set m = ns.m %}{{ m() }}",
       "called outside its scope"},
  });
}

TEST(Jinja, BoundsNesting) {
  expect_errors({
      {"{{ " + repeat("(", 5000) + " }}", "more than 128 levels"},
      {"{{ " + repeat("not ", 5000) + "1 }}", "more than 128 levels"},
      {"{{ " + repeat("-", 5000) + "1 }}", "more than 128 levels"},
      {"{{ 1" + repeat(" + 1", 5000) + " }}", "more than 128 levels"},
      {repeat("{% if 1 %}", 5000), "more than 128 levels"},
      {"{{ 'a' | map(" + repeat("'map', ", 5000) + ") }}", "more than 128 levels"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "more than 512 levels"},
      {"{% set ns = namespace() %}{% for i in range(999) %}{% set ns.a = [ns.a] %}{% endfor %}",
       "more than 128 levels"},
      {"{% set ns = namespace() %}{% set ns.self = ns %}{{ ns }}", "more than 128 levels"},
  });
}

// The expected texts are Jinja2's.
TEST(Jinja, ListsDictsAndNamespacesHoldNamespaces) {
  expect_outputs({
      {"{% set a = namespace(who='a') %}{% for m in [a] + [{'who': text}] %}{{ m.who }}{{ m['who'] }}{% "
       "endfor %}",
       "aa« Ab,é\n Ab,é\n»"},
      {"{% set all = [namespace(n=2), namespace(n=1)] %}{% for a in all %}{% set a.n = a.n * 3 %}{% endfor %}"
       "{{ all | sort(attribute='n') | map(attribute='n') | join }}{{ all[0] in all }}",
       "36True"},
      {"{% set a = namespace() %}{% set b = namespace(held={'a': a}) %}{% set a.list = [1] %}{{ b }}",
       "<Namespace {'held': {'a': <Namespace {'list': [1]}>}}>"},
      {"{% set a = namespace(n=1) %}{% set a.all = [a] %}{{ a.all[0].all[0].n }}", "1"},
      // Long enough to overflow the stack, if each link freed the next.
      {"{% set a = namespace() %}{% for i in range(99000) %}{% set a.last = namespace(next=a.last) %}{% "
       "endfor %}end",
       "end"},
  });
}

TEST(Jinja, BoundsTimeAndMemory) {
  const std::string doubling = "{% set ns = namespace(a='a') %}{% for i in range(99) %}{% set ns.a = ";
  expect_errors({
      {std::string(kMaxSourceBytes + 1, 'a'), "longer than 1 MiB"},
      {"{% set r = range(9999) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}", "steps"},
      {"{{ '' * 999999999999 }}", "steps"},
      {doubling + "[ns.a, ns.a] %}{% endfor %}{{ ns.a == ns.a }}", "steps"},
      {doubling + "ns.a + ns.a %}{% endfor %}", "more than 64 MiB of memory"},
      {"{{ range(999999999999) | length }}", "more than 64 MiB of memory"},
      {"{{ 'a' * 1000 * 5000 }}", "writes more than 4 MiB"},
  });
}

TEST(Jinja, ReusesTheMemoryThatItFrees) {
  EXPECT_EQ(run("{% for i in range(100) %}{% set s = 'a' * 1000 * 1000 %}{% endfor %}done"), "done");
}

// Work is metered against the size of the input, so anything quadratic here would be refused.
TEST(Jinja, TakesALongTextInLinearSteps) {
  const std::string text = repeat(repeat("word ", 19) + "line\n", 100'000);
  const std::string_view source =
      "{{ text.strip().split('\n') | map('trim') | join('\n') | replace('line', '') | length }}";
  EXPECT_EQ(run(source, text), "9599999");
}

}  // namespace
}  // namespace longreach::models::jinja
