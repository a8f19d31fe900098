#include "documents/pdf/tesseract.h"

#include <fmt/core.h>

#include <chrono>
#include <system_error>

#include "documents/child.h"

namespace longreach::documents::pdf {

std::optional<Output> run_tesseract(const File& file, std::vector<std::string> arguments,
                                    const Bitmap& image) {
  const MemoryFile input{fmt::format("P5\n{} {}\n255\n", image.width, image.height),
                         {reinterpret_cast<const char*>(image.pixels.data()), image.pixels.size()}};
  arguments.insert(arguments.begin(), "tesseract");
  std::optional<Child> child;
  try {
    child.emplace("tesseract", std::move(arguments), input, Child::Group::kOurs);
  } catch (const std::system_error& error) {
    if (error.code().value() == ENOENT) return std::nullopt;
    throw;
  }
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(5);
  const bool ended = child->wait(file.options.max_memory_bytes, [&] {
    file.options.poll();
    if (std::chrono::steady_clock::now() > deadline)
      file.refuse("has a scanned page that Tesseract did not read in five minutes. Leave it out with qpdf.");
  });
  if (!ended) file.refuse("has a scanned page for which Tesseract needs more memory. Raise --ram.");
  return Output{child->succeeded(), child->output()};
}

}  // namespace longreach::documents::pdf
