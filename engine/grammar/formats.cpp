#include <map>
#include <string>

#include "engine/grammar/pattern.h"

namespace longreach::grammar {
namespace {

// Each allows the usual spellings of its format, which is not always all of them.
std::map<std::string_view, std::string> format_regexes() {
  const std::string year = R"((\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000))";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string date = "(" + year + R"(-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)" +
                           R"((0[13578]|1[02])-31)|(\d\d)" + fourth + "|" + fourth + "00)-02-29)";
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = minute + R"(:[0-5]\d(\.\d{1,6})?(Z|[+-])" + minute + ")";
  const std::string hours = R"(T(\d{1,4}H(\d{1,4}M(\d{1,6}S)?)?|\d{1,4}M(\d{1,6}S)?|\d{1,6}S))";
  const std::string days = R"((\d{1,4}Y(\d{1,4}M(\d{1,4}D)?)?|\d{1,4}M(\d{1,4}D)?|\d{1,4}D))";
  const std::string byte = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = byte + R"((\.)" + byte + "){3}";
  const std::string group = "[0-9a-fA-F]{1,4}";
  const std::string ipv6 = group + "(:" + group + "){7}|(" + group + "(:" + group + "){0,3})?::(" + group +
                           "(:" + group + "){0,2})?";
  const std::string label = "[A-Za-z0-9]{1,24}(-[A-Za-z0-9]{1,12}){0,3}";
  const std::string domain = "(" + label + R"(\.){1,3}[A-Za-z]{2,16})";
  const std::string host = "(" + domain + "|" + label + ")";
  const std::string path = R"(([\w.~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2}))";
  const std::string uri = "[a-z]{1,16}://(" + domain + "|localhost|" + ipv4 + R"()(:[1-9]\d{0,3})?([/?])" +
                          path + R"(*)?(#[\w./-]{0,64})?)";
  const auto uuid = [](const std::string& version, const std::string& variant) {
    return "[0-9a-f]{8}-[0-9a-f]{4}-" + version + "[0-9a-f]{3}-" + variant + "[0-9a-f]{3}-[0-9a-f]{12}";
  };
  return {{"date", date},
          {"time", time},
          {"date-time", date + "T" + time},
          {"duration", "P(" + days + "(" + hours + ")?|" + hours + R"(|\d{1,4}W))"},
          {"email", R"([\w+-]{1,24}(\.[\w+-]{1,19}){0,2}@)" + domain},
          {"hostname", host},
          {"ipv4", ipv4},
          {"ipv6", ipv6},
          {"ipvanyaddress", ipv4 + "|" + ipv6},
          {"uri", uri},
          {"uuid", uuid("[0-9a-f]", "[0-9a-f]")},
          {"uuid4", uuid("4", "[89ab]")}};
}

}  // namespace

std::optional<Pattern> pattern_of_format(std::string_view format) {
  static const auto kRegexes = format_regexes();
  const auto found = kRegexes.find(format);
  if (found == kRegexes.end()) return std::nullopt;
  return parse_regex(found->second, Search::kNever).wanted.front();
}

}  // namespace longreach::grammar
