#include "documents/office/number_format.h"
#include "documents/office/rtf.h"
#include "documents/unicode.h"
#include "tests/fuzz/fuzzing.h"

// The input is the body of an RTF document, a number format's code, and a cell's value.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longreach;
  using namespace longreach::documents;
  std::string_view rest = test::as_text(data, size);
  const std::string rtf = "{\\rtf1 " + std::string(test::take_part(rest));
  const std::string_view code = test::take_part(rest);
  if (is_utf8(code) && is_utf8(rest)) {
    const NumberFormat format(code);
    for (const std::string_view value : {rest, {"0"}, {"-1234.5"}, {"45356.6"}, {"1e300"}, {"1e-300"}})
      test::require(is_utf8(format.show(value, size % 2 == 0)));
    serial_date(std::string(rest), false);
  }
  const ReadOptions options{.max_text_bytes = 1 << 20, .max_memory_bytes = 64 << 20};
  Usage usage;
  try {
    test::require(is_utf8(read_rtf({"a.rtf", rtf, options, usage}).text));
  } catch (const ReadError&) {
    return 0;
  }
  return 0;
}
