#include "tools/serve/logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

Json::Members chat_entry(const Service& service, const Odds& odds) {
  std::vector<std::int32_t> bytes;
  for (const unsigned char byte : service.bytes_of(odds.token)) bytes.push_back(byte);
  return {{"token", token_text(service, odds.token)},
          {"logprob", double{odds.log_probability}},
          {"bytes", Json::array(bytes)}};
}

// The token that was taken is always among them.
Json alternatives_of(const Service& service, const ScoredToken& token) {
  if (std::isnan(token.taken.log_probability)) return nullptr;
  std::vector<Odds> all = token.likeliest;
  if (std::ranges::count(all, token.taken.token, &Odds::token) == 0) all.push_back(token.taken);
  Json::Members members;
  for (const Odds& odds : all)
    members.emplace_back(token_text(service, odds.token), double{odds.log_probability});
  return Json::object(members);
}

}  // namespace

std::string token_text(const Service& service, Token token) {
  const std::string_view bytes = service.bytes_of(token);
  if (is_utf8(bytes)) return std::string(bytes);
  std::string spelled = "bytes:";
  for (const unsigned char byte : bytes) spelled += fmt::format("\\x{:02x}", byte);
  return spelled;
}

void write_chat_logprobs(const Sink& sink, const Service& service, std::span<const ScoredToken> tokens) {
  const auto is_text = [&](const ScoredToken& token) { return !service.is_control(token.taken.token); };
  ObjectWriter object(sink);
  write_array(object.key("content"), tokens | std::views::filter(is_text), [&](const ScoredToken& token) {
    std::vector<Json> top;
    top.reserve(token.likeliest.size());
    for (const Odds& odds : token.likeliest) top.push_back(Json::object(chat_entry(service, odds)));
    Json::Members entry = chat_entry(service, token.taken);
    entry.emplace_back("top_logprobs", Json::array(top));
    sink(Json::object(entry).text());
  });
  object.add("refusal", nullptr);
  object.close();
}

void write_completion_logprobs(const Sink& sink, const Service& service, std::span<const ScoredToken> tokens,
                               std::int64_t& offset) {
  ObjectWriter object(sink);
  const auto add_column = [&](std::string_view name,
                              const std::function<Json(const ScoredToken&)>& value_of) {
    write_array(object.key(name), tokens, [&](const ScoredToken& token) { sink(value_of(token).text()); });
  };
  add_column("tokens", [&](const ScoredToken& token) { return token_text(service, token.taken.token); });
  add_column("token_logprobs", [](const ScoredToken& token) { return double{token.taken.log_probability}; });
  add_column("top_logprobs", [&](const ScoredToken& token) { return alternatives_of(service, token); });
  add_column("text_offset", [&](const ScoredToken& token) {
    const std::int64_t start = offset;
    if (!service.is_control(token.taken.token))
      offset += std::ranges::count_if(service.bytes_of(token.taken.token),
                                      [](char byte) { return (byte & 0xC0) != 0x80; });
    return start;
  });
  object.close();
}

}  // namespace longreach::tools
