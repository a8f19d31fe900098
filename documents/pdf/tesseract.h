#pragma once

#include <optional>

#include "documents/file.h"
#include "documents/pdf/page.h"

namespace longreach::documents::pdf {

struct Output {
  bool succeeded = false;
  std::string text;
};

// Runs the program on one thread, with a grey image as its standard input. Nothing, if it is not installed.
// It polls, and kills the program if that throws. Throws ReadError if it takes too long or too much memory.
std::optional<Output> run_tesseract(const File& file, std::vector<std::string> arguments,
                                    const Bitmap& image = {});

}  // namespace longreach::documents::pdf
