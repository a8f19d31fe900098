#pragma once

#include <map>

#include "documents/file.h"

namespace longreach::documents {

// A zip whose members are the parts of one document. Their names are matched in any letter case.
// The file must outlive it. Throws ReadError.
class Package {
 public:
  // It only lists the members.
  explicit Package(const File& file);

  const File& file() const { return file_; }
  bool has(std::string_view part) const;

  // A part counts as unpacked each time that it is read.
  void stream(std::string_view part, const std::function<void(std::string_view)>& take);
  std::string read(std::string_view part);

  [[noreturn]] void refuse_damaged(std::string_view cause) const;

 private:
  struct Part {
    std::int64_t index = 0;
    std::optional<std::string> bytes;
  };

  void keep_small_parts();

  const File& file_;
  std::map<std::string, Part> parts_;
  bool kept_ = false;
};

// The name of the part that a URL within `part` leads to.
std::string resolve_part(std::string_view part, std::string_view url);

}  // namespace longreach::documents
