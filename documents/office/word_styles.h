#pragma once

#include <set>

#include "documents/office/blocks.h"
#include "documents/office/xml.h"

namespace longreach::documents {

// The styles and the numbering of a docx, and the numbers that its lists have reached.
class WordStyles {
 public:
  WordStyles(Package& package, const Relationships& links);

  // The heading level and the marker of a paragraph with these properties. It counts the paragraph.
  Block start_paragraph(const Element& properties);

  // A run's own property, else its style's, else its paragraph style's.
  const Element& run_property(const Element& run, const Element& paragraph, std::string_view name) const;

 private:
  // The first that `pick` finds in a style and those that it is based on.
  const Element& inherited(std::string_view style,
                           const std::function<const Element&(const Element&)>& pick) const;
  const Element& definition(const Element& list) const;
  std::string next_marker(const Element& list, int level);

  Element styles_part_;
  Element numbering_part_;
  ByName<const Element*> styles_;
  ByName<const Element*> lists_;
  ByName<const Element*> definitions_;
  std::map<const Element*, ListCounter> counters_;  // Lists of one definition count on from each other.
  std::set<std::pair<const Element*, int>> started_;
};

}  // namespace longreach::documents
