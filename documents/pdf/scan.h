#pragma once

#include "documents/pdf/page.h"

// Prepares a grey image of a page for recognition.
namespace longreach::documents::pdf {

// By so many quarters, clockwise.
Bitmap turn(Bitmap image, int quarters);

// Levels lines that slope by up to five degrees.
void deskew(Bitmap& image);

// Moves the image's rules to the page, since Tesseract takes them for letters.
void take_rules(Bitmap& image, Page& page);

// Paints the words over. Returns whether anything as large as a letter is left.
bool erase_words(Bitmap& image, const std::vector<Word>& words);

}  // namespace longreach::documents::pdf
