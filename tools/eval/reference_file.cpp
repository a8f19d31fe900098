#include "tools/eval/reference_file.h"

#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "tools/unicode.h"

namespace longreach {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Prediction, next, log_probability, likeliest, log_probabilities)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DenseTrace, text, answers)

namespace tools {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reference, identity, weights, kv, trace)

ReferenceFile::ReferenceFile(std::optional<std::filesystem::path> path) : path_(std::move(path)) {
  constexpr std::uintmax_t kLargestReference = 256 << 20;
  if (!path_) return;
  std::error_code missing;
  if (!std::filesystem::exists(*path_, missing)) std::ofstream(*path_, std::ios::app).close();
  const std::uintmax_t size = std::filesystem::file_size(*path_, missing);
  if (missing || (size == 0 && !std::ofstream(*path_, std::ios::app)))
    fail("it is no file that can be written");
  if (size == 0) return;
  if (size > kLargestReference) fail("it is larger than the limit of 256 MiB");
  std::ifstream stream(*path_, std::ios::binary);
  if (!stream) fail("it cannot be read");
  try {
    reference_ = nlohmann::json::parse(stream).get<Reference>();
  } catch (const nlohmann::json::exception&) {
    reference_ = {};
  }
  if (reference_.identity.empty()) fail("it is not a whole one that eval wrote");
}

bool ReferenceFile::holds(std::string_view identity) const {
  if (!reference_.identity.empty() && reference_.identity != identity)
    fail("it is of another model, text, prompt, --limit, --max-tokens or --tp");
  return !reference_.identity.empty();
}

void ReferenceFile::set(Reference reference) {
  reference_ = std::move(reference);
  if (!path_) return;
  std::error_code missing;
  if (std::filesystem::file_size(*path_, missing) > 0 && !missing)
    fail("another run has written it meanwhile");
  if (std::ofstream(*path_, std::ios::binary) << nlohmann::json(reference_) << '\n' << std::flush) return;
  std::filesystem::resize_file(*path_, 0, missing);
  fail("it cannot be written");
}

void ReferenceFile::fail(std::string_view fault) const {
  throw std::runtime_error(
      fmt::format("{}: {}.\nGive another --reference.", printable_line(path_.value_or("").native()), fault));
}

}  // namespace tools
}  // namespace longreach
