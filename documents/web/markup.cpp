#include "documents/web/markup.h"

#include <fmt/core.h>

#include <algorithm>

#include "documents/strings.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

// The parser's time for a tag is quadratic in them.
constexpr int kMostAttributes = 1024;
// Those of all html and body tags are merged, and pages that were joined into one have many.
constexpr int kMostMergedAttributes = 20'000;
// The standard looks ahead 1,024 bytes, and starts again if it meets a declaration later.
constexpr std::size_t kDeclarationBytes = 64 << 10;
constexpr std::string_view kCdata = "<![CDATA[";
constexpr std::string_view kVoidElements =
    " area base br col embed hr img input link meta param source track wbr ";
constexpr std::string_view kRawText = " iframe noembed noframes script style textarea title xmp ";

// Removes and returns at most so many bytes.
std::string_view take(std::string_view& text, std::size_t size) {
  const std::string_view taken = text.substr(0, size);
  text.remove_prefix(taken.size());
  return taken;
}

std::string_view take_through(std::string_view& text, std::string_view end, std::size_t from = 0) {
  return take(text, std::min(text.find(end, from), text.size()) + end.size());
}

std::string_view take_raw_text(std::string_view& text, const std::string& name) {
  std::size_t end = text.find("</");
  while (end != std::string_view::npos && lower_ascii(text.substr(end + 2, name.size())) != name)
    end = text.find("</", end + 2);
  return take(text, end);
}

struct Tag {
  std::string name;
  std::string_view rest;  // After the name, through the ">".
  bool end = false;
  bool self_closing = false;
  std::int64_t attributes = 0;
};

// The text starts with "<". If that starts no tag, nothing is taken.
std::optional<Tag> take_tag(std::string_view& text) {
  Tag tag{.end = text.starts_with("</")};
  const std::size_t first = tag.end ? 2 : 1;
  if (first >= text.size() || (text[first] | 0x20) < 'a' || (text[first] | 0x20) > 'z') return std::nullopt;
  take(text, first);
  tag.name = lower_ascii(take(text, text.find_first_of(" \t\n\f\r/>")));
  const std::string_view rest = text;
  while (!text.empty()) {
    tag.self_closing =
        take(text, text.find_first_not_of(" \t\n\f\r/")).ends_with('/') && text.starts_with('>');
    if (take(text, 1) == ">") break;
    ++tag.attributes;
    take(text, text.find_first_of(" \t\n\f\r/>="));
    take(text, text.find_first_not_of(kHtmlSpace));
    if (!text.starts_with('=')) continue;
    take(text, text.find_first_not_of(kHtmlSpace, 1));
    if (text.starts_with('"') || text.starts_with('\'')) {
      take_through(text, text.substr(0, 1), 1);
    } else {
      take(text, text.find_first_of(" \t\n\f\r>"));
    }
  }
  tag.rest = rest.substr(0, rest.size() - text.size());
  return tag;
}

std::optional<std::string> label_after(std::string_view tag, std::string_view key) {
  const std::string lowered = lower_ascii(tag);
  std::string_view text = lowered;
  while (!text.empty()) {
    take_through(text, key);
    take(text, text.find_first_not_of(kHtmlSpace));
    if (!text.starts_with('=')) continue;
    take(text, text.find_first_not_of("=\"' \t\n\r"));
    const std::string_view label = take(text, text.find_first_of("\"' \t\n\r;/>?"));
    // A page whose declaration can be read as ASCII is not in UTF-16.
    if (label.starts_with("utf-16") || label == "unicode") return "utf-8";
    if (label == "x-user-defined") return "windows-1252";
    if (!label.empty()) return std::string(label);
  }
  return std::nullopt;
}

void append_escaped(std::string& markup, std::string_view text) {
  for (const char& c : text) markup += c == '<' ? "&lt;" : c == '&' ? "&amp;" : std::string_view(&c, 1);
}

// gumbo aborts on CDATA in a table, so what is left of it becomes a comment. It also lets a long number
// overflow.
void disarm(std::string& markup) {
  for (std::size_t at = 0; (at = markup.find(kCdata, at)) != std::string::npos; ++at) markup[at + 3] = 'c';
  for (std::size_t at = 0; (at = markup.find("&#", at)) != std::string::npos;) {
    at += 2;
    const bool hex = (markup[at] | 0x20) == 'x';
    at = std::min(markup.find_first_not_of('0', at + hex), markup.size());
    const std::size_t end =
        std::min(markup.find_first_not_of(hex ? "0123456789abcdefABCDEF" : "0123456789", at), markup.size());
    if (end - at <= 7) continue;
    std::fill(&markup[at], &markup[end - 7], '0');
    std::fill(&markup[end - 7], &markup[end], '9');
  }
}

}  // namespace

std::optional<std::string> declared_encoding(std::string_view bytes) {
  std::string_view text = bytes.substr(0, kDeclarationBytes);
  auto of_xml = text.starts_with("<?xml") ? label_after(take_through(text, ">"), "encoding") : std::nullopt;
  while (take(text, text.find('<')), !text.empty()) {
    if (text.starts_with("<!--")) {
      take_through(text, "-->", 2);
    } else if (const auto tag = take_tag(text); !tag) {
      take(text, 1);
    } else if (tag->name == "meta") {
      const std::string rest = lower_ascii(tag->rest);
      if (label_after(rest, "content") && rest.find("http-equiv") == std::string::npos &&
          label_after(rest, "name"))
        continue;
      if (auto label = label_after(rest, "charset")) return label;
    } else if (!tag->end && !tag->self_closing && is_among(tag->name, kRawText)) {
      take_raw_text(text, tag->name);
    }
  }
  return of_xml;
}

std::string prepare_markup(const File& file, std::string_view markup, bool xml) {
  std::string out;
  out.reserve(markup.size());
  std::int64_t foreign = 0;  // The svg and math elements that are open.
  std::int64_t merged = 0;
  for (std::int64_t step = 0; out += take(markup, markup.find('<')), !markup.empty(); ++step) {
    if (step % 4096 == 0) file.options.poll();
    const std::string_view start = markup;
    if (markup.starts_with("<!--")) {
      out += take_through(markup, "-->", 2);
    } else if (markup.starts_with(kCdata) && (xml || foreign > 0)) {
      take(markup, kCdata.size());
      append_escaped(out, take(markup, markup.find("]]>")));
      take(markup, 3);
    } else if (auto tag = take_tag(markup)) {
      if (tag->name == "html" || tag->name == "body") merged += tag->attributes;
      if (tag->attributes > kMostAttributes || merged > kMostMergedAttributes)
        file.refuse(
            fmt::format("has a tag with more than {} attributes. Save it as plain text.", kMostAttributes));
      const std::size_t colon = tag->name.find(':');
      const bool prefixed =
          xml && colon != std::string::npos && is_among(tag->name.substr(0, colon), " m math mml svg ");
      const bool dialog = tag->name == "dialog";
      const std::string name = dialog ? "hgroup" : tag->name.substr(prefixed ? colon + 1 : 0);
      const bool expands = xml && tag->self_closing && !tag->end && !is_among(name, kVoidElements);
      out += tag->end ? "</" : "<";
      out += dialog || prefixed ? name : start.substr(tag->end ? 2 : 1, name.size());
      if (dialog && !tag->end) out += " dialog=''";
      out += tag->rest;
      if (expands) out.replace(out.size() - 2, 2, "></" + name + ">");
      if (tag->self_closing) continue;
      if (name == "svg" || name == "math") foreign = std::max<std::int64_t>(foreign + (tag->end ? -1 : 1), 0);
      if (!tag->end && is_among(name, kRawText)) out += take_raw_text(markup, name);
    } else {
      out += take(markup, 1);
    }
  }
  disarm(out);
  return out;
}

}  // namespace longreach::documents
