#include <fmt/core.h>

#include "documents/pdf/pdf.h"
#include "documents/unicode.h"
#include "tests/fuzz/fuzzing.h"

// Fontconfig keeps its settings until the end.
extern "C" const char* __lsan_default_suppressions() { return "leak:libfontconfig"; }

// The input is what two pages draw. Poppler parses it, and the layout is ours.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longreach;
  const std::string content = "BT /F 10 Tf 9 9 Td (a) Tj ET\n" + std::string(test::as_text(data, size));
  const std::string_view page =
      "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 5 0 R /Resources << /Font <<"
      " /F << /Subtype /Type1 /BaseFont /Helvetica >> /M << /Subtype /Type1 /BaseFont /Courier >> >> >> >>";
  const std::string bytes = fmt::format(
      "%PDF-1.4\n1 0 obj\n<< /Type /Catalog /Pages 2 0 R >>\nendobj\n"
      "2 0 obj\n<< /Type /Pages /Count 2 /Kids [3 0 R 4 0 R] >>\nendobj\n3 0 obj\n{0}\nendobj\n4 0 "
      "obj\n{0}\nendobj\n"
      "5 0 obj\n<< /Length {1} >>\nstream\n{2}\nendstream\nendobj\ntrailer\n<< /Size 6 /Root 1 0 R "
      ">>\n%%EOF\n",
      page, content.size(), content);
  const documents::ReadOptions options{
      .keeps_pictures = []() -> bool { throw documents::ReadError("Pictures are not fuzzed."); }};
  documents::Usage usage;
  try {
    for (const Document& document : documents::read_pdf({"a.pdf", bytes, options, usage}))
      test::require(documents::is_utf8(document.text) && document.text.find('\1') == std::string::npos);
  } catch (const documents::ReadError&) {
    return 0;
  }
  return 0;
}
