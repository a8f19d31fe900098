#include "tools/serve/logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

std::string text_of(const Service& service, Token token) {
  const std::string_view bytes = service.bytes_of(token);
  if (is_utf8(bytes)) return std::string(bytes);
  std::string spelled = "bytes:";
  for (const unsigned char byte : bytes) spelled += fmt::format("\\x{:02x}", byte);
  return spelled;
}

Json::Members chat_entry(const Service& service, const Odds& odds) {
  std::vector<std::int32_t> bytes;
  for (const unsigned char byte : service.bytes_of(odds.token)) bytes.push_back(byte);
  return {{"token", text_of(service, odds.token)},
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
    members.emplace_back(text_of(service, odds.token), double{odds.log_probability});
  return Json::object(members);
}

}  // namespace

Json chat_logprobs(const Service& service, std::span<const ScoredToken> tokens) {
  std::vector<Json> content;
  for (const auto& [taken, likeliest] : tokens) {
    if (service.is_control(taken.token)) continue;
    std::vector<Json> top;
    top.reserve(likeliest.size());
    for (const Odds& odds : likeliest) top.push_back(Json::object(chat_entry(service, odds)));
    Json::Members entry = chat_entry(service, taken);
    entry.emplace_back("top_logprobs", Json::array(top));
    content.push_back(Json::object(entry));
  }
  return Json::object({{"content", Json::array(content)}, {"refusal", nullptr}});
}

Json completion_logprobs(const Service& service, std::span<const ScoredToken> tokens, std::int64_t& offset) {
  std::vector<Json> texts;
  std::vector<Json> taken;
  std::vector<Json> top;
  std::vector<Json> offsets;
  for (const ScoredToken& token : tokens) {
    texts.emplace_back(text_of(service, token.taken.token));
    taken.emplace_back(double{token.taken.log_probability});
    top.push_back(alternatives_of(service, token));
    offsets.emplace_back(offset);
    if (!service.is_control(token.taken.token))
      offset += std::ranges::count_if(service.bytes_of(token.taken.token),
                                      [](char byte) { return (byte & 0xC0) != 0x80; });
  }
  return Json::object({{"tokens", Json::array(texts)},
                       {"token_logprobs", Json::array(taken)},
                       {"top_logprobs", Json::array(top)},
                       {"text_offset", Json::array(offsets)}});
}

}  // namespace longreach::tools
