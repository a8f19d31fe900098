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

// The page's patches of ink, such as paragraphs and cells. No patch crosses a rule.
class Patches {
 public:
  // In pixels.
  struct Box {
    int left = 0;
    int top = 0;
    int right = 0;
    int bottom = 0;
  };

  // `em` is the usual size of the text, in points. What lies along one of the `links` is one patch.
  Patches(const Bitmap& image, const Page& page, float em, const std::vector<Rule>& links);

  const std::vector<Box>& boxes() const { return boxes_; }
  // The blank pixels at the left and the right of each.
  int rim() const { return across_ * kStep; }
  // The patch at a pixel, or -1.
  int at(int x, int y) const;

 private:
  static constexpr int kStep = 3;  // Pixels along the side of a label.

  int width_;
  int height_;
  int across_ = 0;
  std::vector<int> labels_;
  std::vector<Box> boxes_;
};

// The usual grey of an image.
int paper_of(const Bitmap& image);

}  // namespace longreach::documents::pdf
