#pragma once

#include <deque>

#include "documents/pdf/page.h"

namespace longreach::documents::pdf {

// Finds running heads, feet and page numbers: lines that stand apart at a page's edge, and recur on pages
// near it.
class Margins {
 public:
  // So many pages after one must have been seen before it is stripped.
  static constexpr int kLookAhead = 4;

  // Both are called in the order of the pages.
  void see(const Page& page);
  void strip(Page& page);

 private:
  struct Candidate {
    bool matches(const Candidate& other) const;

    std::int64_t page = 0;
    float top = 0;
    float bottom = 0;
    float from_edge = 0;
    std::string pattern;  // Its text, with "#" for each number.
    std::vector<std::int64_t> numbers;
    std::int64_t folio = -1;   // A number that stands alone at one of its ends.
    bool has_figures = false;  // Besides the page's number.
    bool certain = false;
  };

  std::deque<Candidate> candidates_;
};

}  // namespace longreach::documents::pdf
