#include "documents/pdf/pdf.h"

#include <fmt/format.h>
#include <png.h>

#include <cmath>
#include <map>
#include <utility>

#include "documents/notation.h"
#include "documents/pdf/blocks.h"
#include "documents/pdf/hyphens.h"
#include "documents/pdf/margins.h"
#include "documents/pdf/ocr.h"
#include "documents/pdf/source.h"
#include "documents/pdf/tables.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace pdf {
namespace {

std::string list_pages(std::span<const int> pages) {
  constexpr std::size_t kMostNamed = 8;
  return fmt::format("{}{}", fmt::join(pages.first(std::min(pages.size(), kMostNamed)), ", "),
                     pages.size() > kMostNamed ? ", ..." : "");
}

// Whether a table at the top of a page is the rest of the one that ended the page before, and lacks its
// header.
bool continues(const Table& before, const Table& table) {
  if (before.lefts.size() != table.lefts.size() || before.rows[0] == table.rows[0]) return false;
  if (table.bold_header && before.bold_header) return false;
  for (std::size_t i = 1; i < table.lefts.size(); ++i) {
    const float width = before.lefts[i] - before.lefts[i - 1];
    if (std::abs(table.lefts[i] - table.lefts[i - 1] - width) > 0.35F * width) return false;
  }
  // Words where the table had numbers are the header of another.
  const auto has_number = [](std::string_view row) {
    return std::ranges::any_of(split(row, '\t'), is_number);
  };
  const auto is_word = [](const std::string& cell) {
    return is_letter(first_code(cell)) || is_unspaced(first_code(cell));
  };
  return has_number(table.rows[0]) || !std::ranges::all_of(split(table.rows[0], '\t'), is_word) ||
         !has_number(before.rows.back()) || !has_number(table.rows.back());
}

// 0 for what is no heading.
int heading_level(const Block& block, float body) {
  if (block.kind > Block::kItem || block.marker == "-" || block.lines > 3 || block.text.size() > 200)
    return 0;
  const float ratio = block.size / body;
  if (block.text.ends_with('.') || block.text.ends_with("。")) return 0;
  if (ratio > 1.15F) return ratio > 1.65F ? 1 : ratio > 1.3F ? 2 : 3;
  const bool label =
      block.bold && block.kind == Block::kParagraph && block.lines == 1 && block.text.size() < 80;
  return label && ratio > 0.95F ? 4 : 0;
}

class Reader {
 public:
  explicit Reader(const File& file) : file_(file), source_(file), recogniser_(file, source_.language()) {}

  std::vector<Document> read() {
    std::deque<Page> waiting;
    std::size_t words = 0;
    const auto finish_first = [&] {
      words -= waiting.front().words.size();
      margins_.strip(waiting.front());
      keep(std::move(waiting.front()));
      waiting.pop_front();
    };
    for (int number = 1; number <= source_.pages(); ++number) {
      file_.options.poll();
      Page& page = waiting.emplace_back(read_page(number));
      take_ruled_tables(file_, page);
      margins_.see(page);
      words += page.words.size();
      while (std::ssize(waiting) > Margins::kLookAhead ||
             std::cmp_greater(words * sizeof(Word), file_.options.max_memory_bytes / 8))
        finish_first();
    }
    while (!waiting.empty()) finish_first();
    report_unread();
    hyphens_.conclude(source_.producer());
    if (Document text = write(); !text.text.empty()) documents_.insert(documents_.begin(), std::move(text));
    return std::move(documents_);
  }

 private:
  Page read_page(int number) {
    auto [page, picture, background, damaged, has_unknown] = source_.read(number);
    if (damaged) damaged_.push_back(number);
    if (has_unknown) unknown_.push_back(number);
    if (!picture) {
      text_pages_ += !page.words.empty();
    } else if (file_.options.keeps_pictures()) {
      keep_picture(number);
    } else {
      try {
        return recognise(page, background);
      } catch (const MissingPackage& error) {
        if (file_.options.ocr_language) file_.refuse(error.what());
        missing_ = error.what();
        unread_.push_back(number);
        // So many words are no stamp, but a slide or a letter on a background.
        text_pages_ += page.words.size() > 40 ? 2 : 0;
      }
    }
    return std::move(page);
  }

  // The page's own words are exact, so they are not drawn but added.
  Page recognise(const Page& drawn, std::optional<std::size_t> background) {
    constexpr double kResolution = 300;
    constexpr double kLongerSide = 4200;
    const int number = static_cast<int>(drawn.number);
    const auto look = drawn.words.empty() ? Source::kGrey : Source::kGreyWithoutText;
    // Slides and forms have one picture behind many pages.
    if (!background || background != last_background_) {
      last_reading_ = recogniser_.read(source_.render(number, look, kResolution, kLongerSide));
      last_background_ = background;
      if (last_reading_.doubt > 0.4F || (last_reading_.page.words.empty() && drawn.words.empty()))
        doubtful_.push_back(number);
    }
    Page page = last_reading_.page;
    if (page.words.empty()) return drawn;
    page.number = number;
    ++recognised_pages_;
    std::erase_if(page.words, [&](const Word& word) {
      return std::ranges::any_of(drawn.words, [&](const Word& own) {
        return own.left < word.right && word.left < own.right &&
               std::abs(own.baseline - word.baseline) < word.size / 2 && own.size < 2 * word.size;
      });
    });
    page.words.insert(page.words.end(), drawn.words.begin(), drawn.words.end());
    return page;
  }

  void keep_picture(int number) {
    // That is 175 dots an inch on A4, and as much as SmolVLM's tiles hold.
    constexpr double kLongerSide = 2048;
    const Bitmap bitmap = source_.render(number, Source::kRgb, kLongerSide, kLongerSide);
    png_image image{.version = PNG_IMAGE_VERSION,
                    .width = static_cast<png_uint_32>(bitmap.width),
                    .height = static_cast<png_uint_32>(bitmap.height),
                    .format = PNG_FORMAT_RGB,
                    .flags = PNG_IMAGE_FLAG_FAST};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    std::string png(size, '\0');
    if (png_image_write_to_memory(&image, png.data(), &size, 0, bitmap.pixels.data(), 0, nullptr) == 0)
      file_.refuse(fmt::format("has a page ({}) that cannot be drawn. Mend it with qpdf.", number));
    file_.usage.picture_bytes += static_cast<std::int64_t>(size);
    hold(0);
    documents_.push_back({.name = file_.name,
                          .landmarks = {{0, 1, number}},
                          .image = std::make_shared<const std::string>(png, 0, size)});
  }

  void keep(Page page) {
    std::vector<Block>& blocks = pages_.emplace_back(lay_out(file_, std::move(page)));
    if (pages_.size() > 1 && !blocks.empty() && !pages_.end()[-2].empty())
      join_pages(pages_.end()[-2].back(), blocks[0]);
    blocks.shrink_to_fit();
    for (const Block& block : blocks) {
      std::int64_t bytes = std::ssize(block.text);
      hyphens_.learn(block.text);
      for (const std::string& row : block.table.rows) {
        hyphens_.learn(row);
        bytes += std::ssize(row);
      }
      if (block.size > 0) bytes_by_size_[std::round(block.size * 2) / 2] += bytes;
      if (block.table.size > 0) bytes_by_size_[std::round(block.table.size * 2) / 2] += bytes / 4;
      file_.check_text(text_bytes_ += bytes);
      hold(static_cast<std::int64_t>(sizeof(Block) + block.table.rows.size() * sizeof(std::string)));
    }
  }

  static void join_pages(Block& last, Block& first) {
    if (last.kind == Block::kTable && first.kind == Block::kTable && continues(last.table, first.table)) {
      first.table.rows.insert(first.table.rows.begin(), last.table.rows[0]);
      first.table.bold_header = last.table.bold_header;
    } else if (last.kind <= Block::kItem && first.kind == Block::kParagraph && last.text.ends_with('-')) {
      // A broken word stays on the page where it starts.
      const std::size_t end = first.text.find_first_of(" \n");
      if (is_unspaced(first_code(first.text))) return;
      join_line(last.text, std::string_view(first.text).substr(0, end));
      first.text.erase(0, end);
    }
  }

  void hold(std::int64_t bytes) {
    if ((held_bytes_ += bytes) + file_.usage.picture_bytes > file_.options.max_memory_bytes)
      file_.refuse("has more pages than fit in memory. Raise --ram, or give only the part that matters.");
  }

  // A cover or a few figures do not keep the rest from being read.
  void report_unread() const {
    if (!damaged_.empty())
      file_.warn(
          fmt::format("is damaged on {} of its {} pages ({}), where text may be missing. Fetch it again.",
                      damaged_.size(), source_.pages(), list_pages(damaged_)));
    if (!unknown_.empty())
      file_.warn(
          fmt::format("has characters that its fonts do not name on {} of its {} pages ({}). They are left "
                      "out, or read as \uFFFD.",
                      unknown_.size(), source_.pages(), list_pages(unknown_)));
    if (!unread_.empty() && std::ssize(unread_) >= text_pages_) file_.refuse(missing_);
    if (!unread_.empty())
      file_.warn(fmt::format("has only pictures on {} of its {} pages ({}), which are left out. It {}",
                             unread_.size(), source_.pages(), list_pages(unread_), missing_));
    if (recognised_pages_ > 0)
      file_.options.note(
          fmt::format("Tesseract read {} of the {} pages of {}. Check the figures that matter.",
                      recognised_pages_, source_.pages(), printable_line(file_.name)));
    if (doubtful_.empty()) return;
    if (text_bytes_ == 0 && documents_.empty())
      file_.refuse(
          "is a scanned PDF in which no text was recognised. Name its language with --ocr-language, or use a "
          "model that sees.");
    file_.warn(fmt::format(
        "has pictures that fill {} of its {} pages ({}), in which little or no text was recognised.",
        doubtful_.size(), source_.pages(), list_pages(doubtful_)));
  }

  Document write() {
    const auto usual =
        std::ranges::max_element(bytes_by_size_, {}, [](const auto& entry) { return entry.second; });
    const float body = usual != bytes_by_size_.end() ? std::max(usual->first, 0.5F) : 1;
    Writer writer(file_);
    for (std::size_t i = 0; i < pages_.size(); ++i) {
      writer.locate(1, i + 1);
      for (const Block& block : std::exchange(pages_[i], {})) write_block(writer, block, body);
    }
    return writer.finish();
  }

  void write_block(Writer& writer, const Block& block, float body) const {
    const int level = heading_level(block, body);
    const std::string text = hyphens_.resolve(block.text);
    if (level > 0) {
      writer.heading(level);
      writer.text(block.marker + ' ' + text);
      return;
    }
    block.kind == Block::kItem ? writer.item(block.depth, block.marker) : writer.paragraph();
    if (block.kind == Block::kCode) {
      writer.verbatim(fmt::format("{0}\n{1}\n{0}", fence_for(text), text));
      return;
    }
    bool first = true;
    for (const std::string& line : split(text, '\n')) {
      if (!std::exchange(first, false)) writer.line_break();
      writer.text(line);
    }
    for (const std::string& row : block.table.rows) writer.row(split(hyphens_.resolve(row), '\t'));
  }

  const File& file_;
  Source source_;
  Recogniser recogniser_;
  Margins margins_;
  Hyphens hyphens_;
  std::vector<std::vector<Block>> pages_;
  std::vector<Document> documents_;
  std::map<float, std::int64_t> bytes_by_size_;
  std::int64_t text_bytes_ = 0;
  std::int64_t held_bytes_ = 0;
  std::int64_t text_pages_ = 0;
  std::int64_t recognised_pages_ = 0;
  Reading last_reading_;
  std::optional<std::size_t> last_background_;
  std::vector<int> damaged_;
  std::vector<int> unknown_;
  std::vector<int> doubtful_;
  std::vector<int> unread_;
  std::string missing_;  // Why those are unread.
};

}  // namespace
}  // namespace pdf

bool is_pdf(std::string_view head) {
  // Some servers and mail programs put a mark or a blank line first.
  return trim(head.substr(0, 1024)).starts_with("%PDF-");
}

std::vector<Document> read_pdf(const File& file) { return pdf::Reader(file).read(); }

}  // namespace longreach::documents
