#include "tools/documents/pdf.h"

#include <fmt/core.h>
#include <poppler-document.h>
#include <poppler-image.h>
#include <poppler-page-renderer.h>
#include <poppler-page.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// A search for "file" must find "ﬁle".
constexpr std::pair<std::string_view, std::string_view> kReplacements[] = {
    {"ﬀ", "ff"}, {"ﬁ", "fi"}, {"ﬂ", "fl"}, {"ﬃ", "ffi"}, {"ﬄ", "ffl"}, {"\f", ""}, {{"\0", 1}, ""}};

std::string text_of(const poppler::page& page) {
  const poppler::byte_array bytes = page.text({}, poppler::page::non_raw_non_physical_layout).to_utf8();
  std::string text;
  for (std::string_view rest(bytes.data(), bytes.size()); !rest.empty();) {
    const Character c = take_character(rest);
    const auto* found =
        std::ranges::find(kReplacements, c.bytes, &std::pair<std::string_view, std::string_view>::first);
    text += found != std::end(kReplacements) ? found->second : c.valid() ? c.bytes : "\uFFFD";
  }
  return std::string(trim(text));
}

// With its longer side of so many pixels.
poppler::image render(const poppler::page& page, double pixels, poppler::image::format_enum format,
                      int hints = 0) {
  constexpr double kPointsPerInch = 72;
  const poppler::rectf box = page.page_rect();
  const double resolution = pixels * kPointsPerInch / std::max({box.width(), box.height(), kPointsPerInch});
  poppler::page_renderer renderer;
  renderer.set_image_format(format);
  renderer.set_render_hints(hints);
  return renderer.render_page(&page, resolution, resolution);
}

std::unique_ptr<poppler::document> open_pdf(std::string_view bytes) {
  // Poppler would print what it mends, quoting the file.
  poppler::set_debug_error_function([](const std::string&, void*) {}, nullptr);
  return std::unique_ptr<poppler::document>(
      poppler::document::load_from_raw_data(bytes.data(), static_cast<int>(bytes.size())));
}

// A thumbnail tells a scan or a figure from a page that was left blank.
bool shows_anything(const poppler::page& page) {
  const poppler::image image = render(page, 64, poppler::image::format_gray8);
  for (int row = 0; row < image.height(); ++row) {
    const std::string_view pixels(image.const_data() + row * image.bytes_per_row(), image.width());
    if (pixels.find_first_not_of('\xFF') != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace

bool is_pdf(std::string_view head) {
  // Some servers and mail programs put a mark or a blank line first.
  return trim(head.substr(0, 1024)).starts_with("%PDF-");
}

PdfText read_pdf(std::string_view name, std::string_view bytes,
                 const std::function<void(std::int64_t)>& on_size) {
  const auto refusal = [&](std::string_view why) {
    return std::runtime_error(fmt::format("{} is {}", printable_line(name), why));
  };
  const std::unique_ptr<poppler::document> pdf = open_pdf(bytes);
  if (pdf && pdf->is_locked())
    throw refusal("an encrypted PDF. Open it with its password first: qpdf --password=... --decrypt IN OUT");
  const std::string_view damaged =
      "a PDF that is damaged or cut short. Fetch it again, or mend it with qpdf.";
  if (!pdf || pdf->pages() == 0) throw refusal(damaged);

  PdfText result{.pages = pdf->pages()};
  for (int number = 1; number <= result.pages; ++number) {
    const std::unique_ptr<poppler::page> page(pdf->create_page(number - 1));
    if (!page) throw refusal(damaged);
    if (const std::string text = text_of(*page); !text.empty()) {
      result.text += result.text.empty() ? "" : "\n\n";
      result.landmarks.push_back({std::ssize(result.text), 1, number});
      result.text += text;
    } else if (shows_anything(*page)) {
      result.picture_pages.push_back(number);
    }
    on_size(std::ssize(result.text));
  }
  return result;
}

void render_pages(std::string_view bytes, std::span<const std::int64_t> pages,
                  const std::function<void(std::int64_t, std::string)>& take) {
  // That is 175 dots an inch on A4, and as much as SmolVLM's tiles hold.
  constexpr double kLongerSide = 2048;
  const std::unique_ptr<poppler::document> pdf = open_pdf(bytes);
  for (const std::int64_t number : pages) {
    const std::unique_ptr<poppler::page> page(pdf->create_page(static_cast<int>(number - 1)));
    const poppler::image image =
        render(*page, kLongerSide, poppler::image::format_rgb24,
               poppler::page_renderer::antialiasing | poppler::page_renderer::text_antialiasing);
    if (!image.is_valid())
      throw std::runtime_error(fmt::format("page {} of a PDF cannot be drawn. Mend it with qpdf.", number));
    Pixels pixels({image.width(), image.height()});
    for (int row = 0; row < image.height(); ++row)
      std::copy_n(image.const_data() + row * image.bytes_per_row(), image.width() * Pixels::kColours,
                  pixels.at(0, row));
    take(number, encode_png(pixels));
  }
}

}  // namespace longreach::tools
