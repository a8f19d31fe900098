#pragma once

#include <memory>

#include "documents/file.h"
#include "documents/pdf/page.h"
#include "documents/pdf/watch.h"

class GlobalParamsIniter;
class PDFDoc;

namespace longreach::documents::pdf {

struct Content {
  Page page;
  bool picture = false;  // What it says is in its pixels, and its words are at most a stamp or a caption.
  std::optional<std::size_t> background;  // A hash of a picture that fills the page, behind its words.
  bool damaged = false;
  bool has_unknown = false;  // Characters that their fonts do not name.
};

// A PDF as poppler interprets it. The file must outlive it. All calls poll, and throw ReadError.
class Source {
 public:
  explicit Source(const File& file);
  ~Source();

  int pages() const;
  // A tag such as "de-AT", or "".
  std::string language() const;
  // The program that wrote it, or "".
  std::string producer() const;
  // Pages count from 1.
  Content read(int number);

  enum Look : std::uint8_t { kGrey, kGreyWithoutText, kRgb };
  // At so many dots an inch, or fewer where its longer side would have more pixels than `most`.
  Bitmap render(int number, Look look, double resolution, double most);

 private:
  const File& file_;
  Watch watch_;
  std::unique_ptr<GlobalParamsIniter> globals_;
  std::unique_ptr<PDFDoc> document_;
};

}  // namespace longreach::documents::pdf
