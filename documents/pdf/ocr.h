#pragma once

#include "documents/pdf/recognition.h"

namespace longreach::documents::pdf {

// Tesseract, or its data for a language, is not installed. It reads on from a file's name, and names the
// package.
struct MissingPackage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Reads the scanned pages of one file with the program `tesseract`. The file must outlive it.
class Recogniser {
 public:
  // `tag` is the language that the file claims, such as "de-AT", or "".
  Recogniser(const File& file, std::string tag) : file_(file), tag_(std::move(tag)) {}

  // Of a grey image. Polls, and throws MissingPackage or ReadError.
  Reading read(Bitmap image);

 private:
  void start();
  bool has(const std::string& language) const;
  void require(const std::string& languages) const;
  std::string with_english(const std::string& language) const;
  Reading try_script(Bitmap& image, Reading first);

  const File& file_;
  std::string tag_;
  std::string installed_;  // With a space before and after each.
  std::string language_;   // Of the last page.
};

}  // namespace longreach::documents::pdf
