#include <algorithm>
#include <array>
#include <cstdlib>

#include "documents/read.h"
#include "documents/unicode.h"

// The first byte chooses the format, and the rest is the file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longreach;
  if (size == 0) return 0;
  constexpr std::array kNames{"a.html", "a.xhtml", "a.eml", "a.ipynb", "a.csv"};
  const std::string_view bytes(reinterpret_cast<const char*>(data) + 1, size - 1);
  try {
    for (const Document& document :
         documents::read_document(kNames[data[0] % kNames.size()], bytes, {.max_text_bytes = 1 << 20})) {
      if (!documents::is_utf8(document.text) ||
          !std::ranges::is_sorted(document.landmarks, {}, &Landmark::byte))
        std::abort();
    }
  } catch (const documents::ReadError&) {
    return 0;
  }
  return 0;
}
