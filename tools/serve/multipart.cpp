#include "tools/serve/multipart.h"

#include <algorithm>
#include <boost/beast/http/rfc7230.hpp>
#include <map>
#include <stdexcept>

#include "tools/serve/percent.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::size_t kLongestBoundary = 200;  // RFC 2046 allows 70.
constexpr std::size_t kLongestPartHeaders = 16 << 10;

// Those after the first semicolon of a header's value, by their names in lower case.
std::map<std::string, std::string> parameters_of(std::string_view value) {
  value.remove_prefix(std::min(value.find(';'), value.size()));
  std::map<std::string, std::string> parameters;
  for (const auto& [name, text] : boost::beast::http::param_list({value.data(), value.size()}))
    parameters.emplace(lower_ascii({name.data(), name.size()}), std::string(text.data(), text.size()));
  return parameters;
}

// HTML's forms escape these three characters, and no other.
std::string unescape_form_name(std::string name) {
  for (std::size_t at = name.find('%'); at != std::string::npos; at = name.find('%', at + 1)) {
    const std::string escape = name.substr(at, 3);
    if (escape == "%22" || escape == "%0D" || escape == "%0A") name.replace(at, 3, percent_decode(escape));
  }
  return name;
}

// Each line of `headers` starts with CRLF.
FormPart part_of(std::string_view headers) {
  const std::size_t start = std::min(lower_ascii(headers).find("\r\ncontent-disposition:"), headers.size());
  auto parameters = parameters_of(headers.substr(start, headers.find("\r\n", start + 1) - start));
  if (!parameters.contains("name"))
    throw std::invalid_argument("a part has no Content-Disposition with a name");
  FormPart part{parameters["name"]};
  if (parameters.contains("filename")) part.filename = unescape_form_name(parameters["filename"]);
  // As .NET writes a name that is not ASCII: RFC 8187.
  if (const std::string& extended = parameters["filename*"]; lower_ascii(extended).starts_with("utf-8'"))
    part.filename = percent_decode(extended.substr(extended.find('\'', 6) + 1));
  return part;
}

}  // namespace

MultipartParser::MultipartParser(std::string_view content_type, std::function<void(const FormPart&)> on_part,
                                 std::function<void(std::string_view)> on_bytes)
    : on_part_(std::move(on_part)), on_bytes_(std::move(on_bytes)) {
  const std::string boundary = parameters_of(content_type)["boundary"];
  if (!lower_ascii(content_type).starts_with("multipart/form-data") || boundary.empty() ||
      boundary.size() > kLongestBoundary)
    throw std::invalid_argument("its Content-Type is not multipart/form-data with a boundary");
  delimiter_ = "\r\n--" + boundary;
}

bool MultipartParser::take_content() {
  const std::size_t found = held_.find(delimiter_);
  const bool ends = found != std::string::npos;
  const std::size_t sure = ends ? found : held_.size() - std::min(held_.size(), delimiter_.size() - 1);
  if (state_ == State::kContent) on_bytes_(std::string_view(held_).substr(0, sure));
  held_.erase(0, sure + (ends ? delimiter_.size() : 0));
  if (ends) state_ = State::kHeaders;
  return ends;
}

bool MultipartParser::take_headers() {
  if (held_.starts_with("--")) {
    state_ = State::kEnd;
    return false;
  }
  const std::size_t end = held_.find("\r\n\r\n");
  if (std::min(end, held_.size()) > kLongestPartHeaders)
    throw std::invalid_argument("the headers of a part take over 16 KiB");
  if (end == std::string::npos) return false;
  on_part_(part_of(std::string_view(held_).substr(0, end)));
  held_.erase(0, end + 4);
  state_ = State::kContent;
  return true;
}

void MultipartParser::push(std::string_view bytes) {
  if (state_ == State::kEnd) return;
  held_ += bytes;
  while (state_ == State::kHeaders ? take_headers() : take_content()) continue;
}

void MultipartParser::finish() const {
  if (state_ != State::kEnd) throw std::invalid_argument("it ends before its last boundary");
}

}  // namespace longreach::tools
