#include "models/text/pre_tokenizer.h"

#include <array>
#include <limits>
#include <memory>
#include <new>
#include <optional>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "models/text/tokenizer_errors.h"
#include "models/utf8.h"

namespace longreach::models {
namespace {

using tokenizer_errors::excerpt;
using tokenizer_errors::unsupported;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <typename T>
Owned<T> own(T* object, void (*release)(T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 128> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// The first element of a pattern: an escape, a property, a count, an operator or a single byte.
std::string_view first_element(std::string_view pattern, bool in_class) {
  if (pattern.starts_with("\\p{") || pattern.starts_with("\\P{") || pattern.starts_with("\\x{") ||
      (pattern[0] == '{' && !in_class)) {
    const std::size_t close = pattern.find_first_of("}\\[", 1);
    if (close != std::string_view::npos && pattern[close] == '}') return pattern.substr(0, close + 1);
  }
  const std::string_view compound = in_class ? "&&" : "(?m";
  if (pattern.starts_with(compound)) return compound;
  return pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
}

// Whether both libraries accept an element but give it different meanings.
bool is_read_differently(std::string_view element, std::string_view after, bool in_class) {
  // Scripts differ; general categories, which have one or two letters, do not.
  if (element.starts_with("\\p") || element.starts_with("\\P")) return element.size() > 6;
  if (element[0] == '\\') return element.find_first_of("bBhHQvVwW") == 1;
  if (in_class) return element == "[" || element == "&&";
  const bool is_count = element.size() > 1 && element[0] == '{';
  return element == "(?m" || (is_count && (element[1] == ',' || after.starts_with('+')));
}

std::string to_pcre2(std::string_view pattern) {
  std::string result;
  bool in_class = false;
  while (!pattern.empty()) {
    const std::string_view element = first_element(pattern, in_class);
    pattern.remove_prefix(element.size());
    if (is_read_differently(element, pattern, in_class)) {
      throw unsupported(fmt::format("Oniguruma's {} in a Split pattern", excerpt(element)));
    }
    if (element == "[" || element == "]") in_class = element == "[";
    // PCRE2's own \s also matches U+180E, which has not been white space since Unicode 6.3.
    result += element == "\\s" ? "\\p{White_Space}" : element == "\\S" ? "\\P{White_Space}" : element;
  }
  return result;
}

Owned<pcre2_code> compile(const SplitRule& rule) {
  const std::string pattern = rule.literal ? rule.pattern : to_pcre2(rule.pattern);
  const std::uint32_t options =
      PCRE2_UTF | (rule.literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C);
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  pcre2_code* code =
      pcre2_compile(code_units(pattern), pattern.size(), options, &error, &error_offset, nullptr);
  if (code == nullptr) {
    throw unsupported(fmt::format("the Split pattern {} ({})", excerpt(rule.pattern), describe(error)));
  }
  // Where executable memory is forbidden this fails, and matching falls to the interpreter.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  return own(code, pcre2_code_free);
}

}  // namespace

struct PreTokenizer::Stage {
  Owned<pcre2_code> code;
  SplitRule::Keep keep;
};

// The state of one call of split().
class PreTokenizer::Scan {
 public:
  explicit Scan(const WordSink& sink) : sink_(sink) {
    // Backing out of a run of spaces costs a step a byte, so the default would limit the length of a run.
    pcre2_set_match_limit(limits_.get(), std::numeric_limits<std::uint32_t>::max());
  }

  void split(std::string_view text, std::span<const Stage> stages) {
    if (text.empty()) return;
    if (stages.empty()) return sink_(text);

    const Stage& stage = stages.front();
    const auto pass_on = [&](std::size_t begin, std::size_t end, SplitRule::Keep part) {
      if (stage.keep == part || stage.keep == SplitRule::Keep::kAll) {
        split(text.substr(begin, end - begin), stages.subspan(1));
      }
    };
    std::size_t done = 0;
    for (std::size_t from = 0; from < text.size();) {
      const std::optional<Match> match = find(*stage.code, text, from);
      if (!match) break;
      pass_on(done, match->begin, SplitRule::Keep::kGaps);
      pass_on(match->begin, match->end, SplitRule::Keep::kMatches);
      from = done = match->end;
      if (match->begin == match->end && from < text.size()) from += utf8::first(text.substr(from)).size;
    }
    pass_on(done, text.size(), SplitRule::Keep::kGaps);
  }

 private:
  struct Match {
    std::size_t begin, end;
  };

  std::optional<Match> find(const pcre2_code& code, std::string_view text, std::size_t from) {
    // With the UTF-8 check, every call would read all the rest of the text.
    const auto run = [&](std::uint32_t options) {
      return pcre2_match(&code, code_units(text), text.size(), from, PCRE2_NO_UTF_CHECK | options,
                         match_.get(), limits_.get());
    };
    int status = run(0);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = run(PCRE2_NO_JIT);  // This backtracks on the heap.
    if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (status < 0) {
      throw ModelError(
          fmt::format("The tokenizer's pattern cannot split this text: {}.\n"
                      "Break up very long runs of one kind of character.",
                      describe(status)));
    }
    const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(match_.get());
    return Match{ends[0], ends[1]};
  }

  const WordSink& sink_;
  Owned<pcre2_match_data> match_ = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Owned<pcre2_match_context> limits_ = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
};

PreTokenizer::PreTokenizer(std::span<const SplitRule> rules) {
  for (const SplitRule& rule : rules) stages_.push_back({compile(rule), rule.keep});
}

PreTokenizer::~PreTokenizer() = default;

void PreTokenizer::split(std::string_view text, const WordSink& sink) const {
  Scan(sink).split(text, stages_);
}

}  // namespace longreach::models
