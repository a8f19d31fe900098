#include "models/text/added_tokens.h"

#include <algorithm>
#include <span>
#include <utility>

#include "models/utf8.h"

namespace longreach::models {
namespace {

// Unicode's White_Space property.
bool is_space(char32_t code) {
  return (code >= 0x09 && code <= 0x0D) || (code >= 0x2000 && code <= 0x200A) ||
         std::u32string_view(U" \x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000").find(code) !=
             std::u32string_view::npos;
}

std::size_t leading_space(std::string_view text) {
  std::size_t end = 0;
  while (end < text.size()) {
    const utf8::Character character = utf8::first(text.substr(end));
    if (!is_space(character.code)) break;
    end += character.size;
  }
  return end;
}

std::size_t trailing_space(std::string_view text) {
  std::size_t begin = text.size();
  while (begin > 0) {
    std::size_t lead = begin - 1;
    while (lead > 0 && utf8::is_continuation(text[lead])) --lead;
    const utf8::Character character = utf8::first(text.substr(lead));
    if (!is_space(character.code) || lead + character.size != begin) break;
    begin = lead;
  }
  return text.size() - begin;
}

}  // namespace

void count_html_as_text(std::vector<AddedToken>& tokens) {
  constexpr std::string_view kElements =
      " a b bbox blockquote body caption code div em footer h1 h2 h3 h4 h5 h6 html i iframe img li s span "
      "strong sub sup table tbody td tfoot th thead tr u ul ";
  if (std::ranges::count(tokens, "<blockquote>", &AddedToken::text) == 0) return;
  for (AddedToken& token : tokens) {
    if (token.kind != TokenKind::kTag || !token.text.starts_with('<')) continue;
    std::string name = token.text.substr(token.text.starts_with("</") ? 2 : 1);
    name.back() = ' ';
    if (kElements.find(' ' + name) != std::string_view::npos) token.kind = TokenKind::kText;
  }
}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::ranges::sort(tokens_, {}, &AddedToken::text);
  for (const AddedToken& token : tokens_) first_bytes_.set(static_cast<unsigned char>(token.text[0]));
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::next(std::string_view text, std::size_t from,
                                                              const IsMarkup& is_markup) const {
  for (std::size_t at = from; at < text.size(); ++at) {
    if (!first_bytes_[static_cast<unsigned char>(text[at])]) continue;
    const AddedToken* token = longest_at(text, at, is_markup);
    if (token == nullptr) continue;

    Match match{token->id, at, at + token->text.size()};
    if (token->strips_left) match.begin -= trailing_space(text.substr(from, at - from));
    if (token->strips_right) match.end += leading_space(text.substr(match.end));
    return match;
  }
  return std::nullopt;
}

std::optional<Token> AddedTokenFinder::find(std::string_view text) const {
  const auto token = std::ranges::lower_bound(tokens_, text, std::less(), &AddedToken::text);
  return token != tokens_.end() && token->text == text ? std::optional(token->id) : std::nullopt;
}

// Walks the sorted list as a trie: each byte narrows the candidates, and one that has ended sorts first.
const AddedToken* AddedTokenFinder::longest_at(std::string_view text, std::size_t at,
                                               const IsMarkup& is_markup) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;
  for (std::size_t depth = 0; at + depth < text.size() && !candidates.empty(); ++depth) {
    const auto byte = [depth](const AddedToken& token) {
      return static_cast<unsigned char>(token.text[depth]);
    };
    const auto wanted = static_cast<unsigned char>(text[at + depth]);
    candidates = {std::ranges::lower_bound(candidates, wanted, {}, byte),
                  std::ranges::upper_bound(candidates, wanted, {}, byte)};
    while (!candidates.empty() && candidates.front().text.size() == depth + 1) {
      if (candidates.front().kind == TokenKind::kText || is_markup(at, at + depth))
        longest = &candidates.front();
      candidates = candidates.subspan(1);
    }
  }
  return longest;
}

}  // namespace longreach::models
