#include "models/error.h"
#include "models/text/chat_template.h"
#include "tests/fuzz/fuzzing.h"

// The input is a template, its variables, a message, and that message's other fields.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longreach;
  std::string_view rest = test::as_text(data, size);
  const auto file = test::scratch_folder().write("chat_template.jinja", std::string(test::take_part(rest)));
  const std::string variables(test::take_part(rest));
  const std::string content(test::take_part(rest));
  const models::Chat chat{
      {{"system", "Be brief."}, {"user", content}, {"assistant", "", std::string(rest)}, {"user", "Why?"}},
      variables};
  try {
    for (const models::Segment& segment : models::ChatTemplate({.template_jinja = file}).render(chat, 0))
      test::require(!segment.text.empty());
  } catch (const models::ModelError&) {
    return 0;
  }
  return 0;
}
