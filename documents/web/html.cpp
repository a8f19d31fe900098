#include "tools/documents/html.h"

#include <fmt/core.h>
#include <libxml/HTMLparser.h>
#include <libxml/SAX2.h>
#include <libxml/parserInternals.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <utility>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// Browsers flatten what lies below 512. The parser's time for a tag grows with the depth.
constexpr int kDeepest = 1024;
constexpr std::size_t kHeadBytes = 1024;

constexpr std::string_view kUnseen = " script style template svg ";
constexpr std::string_view kParagraphs =
    " address article aside blockquote details dl fieldset figure footer form h1 h2 h3 h4 h5 h6 header hr "
    "main nav ol p "
    "pre section table title ul ";
constexpr std::string_view kLines = " br caption dd div dt figcaption legend li option summary tr ";

bool among(std::string_view names, std::string_view name) {
  return names.find(fmt::format(" {} ", name)) != std::string_view::npos;
}

std::string_view view(const xmlChar* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

// Lays out text as the parser streams it, so that no tree is built.
class Layout {
 public:
  Layout(Document& page, std::int64_t most_landmarks) : page_(page), most_landmarks_(most_landmarks) {}

  htmlParserCtxtPtr parser = nullptr;
  bool too_deep = false;

  void open(std::string_view name, const xmlChar** attributes) {
    if (++depth_ > kDeepest) {
      too_deep = true;
      return xmlStopParser(parser);
    }
    if (unseen_depth_ == 0 && among(kUnseen, name)) unseen_depth_ = depth_;
    if (unseen_depth_ > 0) return;
    part(name);
    if (name == "pre") ++preformatted_;
    if (name == "tr") cells_ = 0;
    if (name == "td" || name == "th") {
      in_cell_ = true;
      if (cells_++ > 0) prefix_ = "| ", gap_ = std::max(gap_, kSpace);
    }
    if (name == "li") prefix_ = "- ";
    if (name.size() == 2 && name[0] == 'h' && name[1] >= '1' && name[1] <= '6')
      prefix_ = std::string(name[1] - '0', '#') + ' ';
    for (; name == "img" && attributes != nullptr && *attributes != nullptr; attributes += 2) {
      if (view(attributes[0]) == "alt") write(fmt::format(" {} ", view(attributes[1])));
    }
  }

  void close(std::string_view name) {
    if (depth_-- == unseen_depth_) unseen_depth_ = 0;
    if (unseen_depth_ > 0) return;
    if (name == "pre") preformatted_ = std::max(preformatted_ - 1, 0);
    if (name == "td" || name == "th") in_cell_ = false;
    if (name != "br") part(name);
    if (among(" h1 h2 h3 h4 h5 h6 li tr ", name)) prefix_.clear();
  }

  // The parser stands at the end of the text.
  void write(std::string_view text) {
    if (unseen_depth_ > 0) return;
    std::int64_t line = xmlSAX2GetLineNumber(parser) - std::ranges::count(text, '\n');
    for (const char c : text) {
      if (c == '\n') ++line;
      if (preformatted_ == 0 && std::string_view(" \t\n\f\r").find(c) != std::string_view::npos) {
        gap_ = std::max(gap_, kSpace);
      } else if (c != '\n' || gap_ < kLine) {
        put(c, line);
      }
    }
  }

 private:
  enum Gap { kNone, kSpace, kLine, kParagraph };

  // A row stays on one line, and an item with its bullet, whatever blocks they hold.
  void part(std::string_view name) {
    if (name == "tr" || name == "table") in_cell_ = false;
    if (name == "br" && preformatted_ > 0) return write("\n");
    Gap gap = among(kParagraphs, name) ? kParagraph : among(kLines, name) ? kLine : kNone;
    if (in_cell_ && name != "pre") gap = std::min(gap, kSpace);
    gap_ = std::max(gap_, gap);
  }

  void put(char c, std::int64_t line) {
    std::string& text = page_.text;
    if (gap_ > kSpace) {
      for (; text.ends_with('\n'); --line_) text.pop_back();
    }
    if (!text.empty()) text += std::array{"", " ", "\n", "\n\n"}[gap_];
    if (!text.empty()) line_ += std::max(gap_ - kSpace, 0);
    if (c == '\n') {
      ++line_;
    } else if (line != line_ && std::ssize(page_.landmarks) < most_landmarks_) {
      page_.landmarks.push_back({std::ssize(text), line_ = line});
    }
    text += prefix_ + c;
    prefix_.clear();
    gap_ = kNone;
  }

  Document& page_;
  std::int64_t most_landmarks_;
  int depth_ = 0;
  int unseen_depth_ = 0;
  int preformatted_ = 0;
  std::int64_t cells_ = 0;
  bool in_cell_ = false;
  Gap gap_ = kNone;        // What is owed before the next character.
  std::string prefix_;     // The same, after the gap.
  std::int64_t line_ = 1;  // What the landmarks so far make of the text's end.
};

Layout& layout_of(void* parser) {
  return *static_cast<Layout*>(static_cast<htmlParserCtxtPtr>(parser)->_private);
}

}  // namespace

bool is_html(const std::string& path, std::string_view head) {
  const std::string extension = lower_ascii(std::filesystem::path(path).extension().native());
  if (!extension.empty()) return among(" .htm .html .xhtml ", extension);
  const std::string start = lower_ascii(trim(head.substr(0, kHeadBytes)));
  return start.starts_with("<!doctype html") || start.starts_with("<html");
}

std::optional<std::string> declared_encoding(std::string_view head) {
  const std::string start = lower_ascii(head.substr(0, kHeadBytes));
  const std::size_t key = start.find("charset=", start.find("<meta"));
  const std::size_t begin = start.find_first_not_of("=\"' ", start.find('=', key));
  if (begin == std::string::npos) return std::nullopt;
  return start.substr(begin, start.find_first_of("\"' ;/>\r\n", begin) - begin);
}

void strip_markup(Document& page, std::int64_t most_landmarks) {
  const std::string markup = std::exchange(page.text, {});
  const std::unique_ptr<htmlParserCtxt, void (*)(htmlParserCtxtPtr)> parser(htmlNewParserCtxt(),
                                                                            htmlFreeParserCtxt);
  if (!parser) throw std::bad_alloc();
  Layout layout(page, most_landmarks);
  parser->_private = &layout;
  layout.parser = parser.get();

  htmlSAXHandler& events = *parser->sax = {};
  events.startElement = [](void* self, const xmlChar* name, const xmlChar** attributes) {
    layout_of(self).open(view(name), attributes);
  };
  events.endElement = [](void* self, const xmlChar* name) { layout_of(self).close(view(name)); };
  events.characters = events.ignorableWhitespace = [](void* self, const xmlChar* text, int size) {
    layout_of(self).write({reinterpret_cast<const char*>(text), static_cast<std::size_t>(size)});
  };
  htmlCtxtReadMemory(parser.get(), markup.data(), static_cast<int>(markup.size()), nullptr, "UTF-8",
                     HTML_PARSE_IGNORE_ENC | HTML_PARSE_NONET | HTML_PARSE_NOERROR | HTML_PARSE_NOWARNING |
                         static_cast<int>(XML_PARSE_HUGE));
  if (layout.too_deep) {
    throw std::runtime_error(fmt::format("{} nests its elements more than {} deep. Save it as plain text.",
                                         printable_line(page.name), kDeepest));
  }
}

}  // namespace longreach::tools
