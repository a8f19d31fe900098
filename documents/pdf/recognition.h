#pragma once

#include "documents/file.h"
#include "documents/pdf/page.h"

namespace longreach::documents::pdf {

struct Reading {
  Page page;
  float doubt = 1;  // The share of the text that Tesseract is unsure of.
  float sure = 0;   // How much text it is sure of, as its width in points.
};

// The words and rules in an upright grey image, in a language that is installed. Polls, and throws ReadError.
Reading recognise_page(const File& file, Bitmap image, const std::string& language);

}  // namespace longreach::documents::pdf
