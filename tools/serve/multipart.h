#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace longreach::tools {

struct FormPart {
  std::string name;
  std::optional<std::string> filename;
};

// Takes a body of multipart/form-data (RFC 7578) apart as it comes, and holds little of it. Calls throw
// std::invalid_argument for one that is malformed, and what the handlers throw.
class MultipartParser {
 public:
  // `on_part` is called as each part begins, and `on_bytes` with each piece of its content.
  MultipartParser(std::string_view content_type, std::function<void(const FormPart&)> on_part,
                  std::function<void(std::string_view)> on_bytes);

  void push(std::string_view bytes);
  void finish() const;

 private:
  enum class State : std::uint8_t { kPreamble, kHeaders, kContent, kEnd };

  // Each returns false if it needs more bytes.
  bool take_content();
  bool take_headers();

  std::string delimiter_;
  std::function<void(const FormPart&)> on_part_;
  std::function<void(std::string_view)> on_bytes_;
  State state_ = State::kPreamble;
  std::string held_ = "\r\n";  // The first delimiter needs no line before it.
};

}  // namespace longreach::tools
