#include "documents/web/notebook.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "documents/notation.h"
#include "documents/strings.h"
#include "documents/text/encoding.h"
#include "documents/unicode.h"
#include "documents/web/html.h"

namespace longreach::documents {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestJson = 256;
// With its key, its node in a map, and its string.
constexpr std::int64_t kBytesPerJsonValue = 160;

// Builds the tree of only the fields that are read, which leaves out pictures, plots' data and widgets'
// state.
class NotebookParser : public Json::json_sax_t {
 public:
  explicit NotebookParser(const File& file) : file_(file) {}

  Json root;

  bool null() override { return add(nullptr); }
  bool boolean(bool) override { return add(nullptr); }
  bool number_integer(std::int64_t) override { return add(nullptr); }
  bool number_unsigned(std::uint64_t) override { return add(nullptr); }
  bool number_float(double, const std::string&) override { return add(nullptr); }
  bool binary(Json::binary_t&) override { return add(nullptr); }
  bool string(std::string& text) override { return add(text); }
  bool start_object(std::size_t) override { return add(Json::object()); }
  bool start_array(std::size_t) override { return add(Json::array()); }
  bool end_object() override { return end_array(); }
  bool end_array() override { return open_.pop_back(), true; }
  bool key(std::string& name) override { return key_ = name, true; }
  bool parse_error(std::size_t byte, const std::string&, const Json::exception&) override {
    file_.refuse(fmt::format("is a damaged notebook: its JSON is invalid at byte {}. Save it again.", byte));
  }

 private:
  bool add(Json value) {
    constexpr std::string_view kFields =
        " cell_type cells data ename evalue html input kernelspec language language_info metadata name "
        "output_type "
        "outputs source text text/html text/latex text/markdown text/plain traceback worksheets ";
    if (++values_ % 1024 == 0) file_.options.poll();
    const bool opens = value.is_structured();
    Json* place = open_.empty() ? &root : open_.back();
    if (place != nullptr && !open_.empty())
      place = place->is_array()         ? &place->emplace_back()
              : is_among(key_, kFields) ? &(*place)[key_]
                                        : nullptr;
    if (place != nullptr) {
      bytes_ += kBytesPerJsonValue + (value.is_string() ? std::ssize(value.get_ref<std::string&>()) : 0);
      *place = std::move(value);
    }
    if (opens) open_.push_back(place);
    if (std::ssize(open_) > kDeepestJson)
      file_.refuse(fmt::format("nests its JSON more than {} deep. Clear its outputs.", kDeepestJson));
    if (bytes_ > file_.options.max_memory_bytes / 2)
      file_.refuse("is too large a notebook for the memory. Clear its outputs, or allow more with --ram.");
    return true;
  }

  const File& file_;
  std::vector<Json*> open_;  // Null for what is left out.
  std::string key_;
  std::int64_t values_ = 0;
  std::int64_t bytes_ = 0;
};

const Json& member(const Json& object, const char* name) {
  static const Json kAbsent;
  const auto found = object.find(name);
  return found != object.end() ? *found : kAbsent;
}

// A text is a string, or a list of its lines.
std::string joined_lines(const Json& value, std::string_view separator = "") {
  std::string text;
  for (const Json& line : value) {
    if (line.is_string()) text.append(line.get_ref<const std::string&>()).append(separator);
  }
  return text;
}

// As a terminal leaves it: without escape sequences and controls, and with a progress bar's last state alone.
std::string settled_output(std::string_view text) {
  std::string out;
  std::size_t line_start = 0;
  bool returned = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto c = static_cast<unsigned char>(text[i]);
    if (text.substr(i).starts_with("\x1B[")) {
      for (i += 2; i < text.size() && text[i] >= ' ' && text[i] < '@';) ++i;
      if (i < text.size() && (text[i] < '@' || text[i] > '~')) --i;
    } else if (text.substr(i).starts_with("\x1B]")) {
      i = std::min(text.find_first_of("\a\x1B\n", i + 2), text.size());
      i += text.substr(i).starts_with("\x1B\\");
    } else if (c == '\n') {
      out += '\n';
      line_start = out.size();
    } else if (c == '\r') {
      returned = true;
    } else if (c >= ' ' || c == '\t') {
      if (std::exchange(returned, false)) out.resize(line_start);
      out += text[i];
    }
  }
  return out;
}

// A picture that is pasted into Markdown is a data URL.
std::string without_base64(std::string_view text) {
  constexpr std::string_view kMark = ";base64,";
  std::string out;
  for (std::size_t at = 0; (at = text.find(kMark)) != std::string_view::npos;) {
    out += text.substr(0, at + kMark.size());
    text.remove_prefix(at + kMark.size());
    const auto end = std::ranges::find_if(text, [](char c) {
      return !((c | 0x20) >= 'a' && (c | 0x20) <= 'z') && !(c >= '/' && c <= '9') && c != '+' && c != '=';
    });
    if (end - text.begin() < 64) continue;
    out += "...";
    text = {end, text.end()};
  }
  return out += text;
}

// The lines of a cell's source count from its first, not from the fence.
void write_fenced(std::string_view text, std::string_view label, Writer& writer,
                  std::optional<std::int64_t> cell = {}) {
  if (is_blank(text)) return;
  const std::string fence = fence_for(text);
  writer.paragraph();
  writer.verbatim(fence + std::string(label));
  writer.line_break();
  if (cell) writer.locate(1 + static_cast<std::int64_t>(text.find_first_not_of('\n')), cell);
  writer.verbatim(text);
  writer.line_break();
  writer.verbatim(fence);
}

void write_output(const File& file, const Json& output, Writer& writer) {
  const Json& data = member(output, "data");
  const std::string html = joined_lines(member(data, "text/html")) + joined_lines(member(output, "html"));
  if (!html.empty() && write_html(file, html, writer)) return;
  for (const char* type : {"text/markdown", "text/latex"}) {
    if (const std::string text = joined_lines(member(data, type)); !is_blank(text)) {
      writer.paragraph();
      return writer.verbatim(without_base64(settled_output(text)));
    }
  }
  std::string text = joined_lines(member(data, "text/plain"));
  // All that a picture or a widget says in plain text is its type.
  if (text.starts_with("<Figure size ") || text.starts_with("<IPython.")) return;
  text += joined_lines(member(output, "text")) + joined_lines(member(output, "traceback"), "\n");
  text = settled_output(text);
  const std::string name = settled_output(joined_lines(member(output, "ename")));
  const std::string value = settled_output(joined_lines(member(output, "evalue")));
  if (!name.empty() && !trim(text).ends_with(trim(value.empty() ? name : value))) text += name + ": " + value;
  write_fenced(without_base64(text), "output", writer);
}

}  // namespace

Document read_notebook(const File& file) {
  NotebookParser parser(file);
  if (is_utf8(file.bytes) && file.bytes.find('\0') == std::string_view::npos) {
    Json::sax_parse(file.bytes, &parser);
  } else {
    Json::sax_parse(decode_text(file, file.bytes), &parser);
  }
  // Before version 4 of the format, the cells are in a worksheet.
  const Json& sheets = member(parser.root, "worksheets");
  const Json& cells = member(sheets.is_array() && !sheets.empty() ? sheets[0] : parser.root, "cells");
  if (!cells.is_array())
    file.refuse("is not a Jupyter notebook: it has no cells. Rename it to end in .json.");
  const Json& metadata = member(parser.root, "metadata");
  std::string language = joined_lines(member(member(metadata, "language_info"), "name"));
  if (language.empty()) language = joined_lines(member(member(metadata, "kernelspec"), "language"));
  if (language.size() > 32 || printable_line(language) != language) language.clear();

  Writer writer(file);
  std::int64_t number = 0;
  for (const Json& cell : cells) {
    if (++number % 256 == 0) file.options.poll();
    const std::string source = without_base64(
        settled_output(joined_lines(member(cell, "source")) + joined_lines(member(cell, "input"))));
    writer.paragraph();
    writer.locate(1, number);
    if (member(cell, "cell_type") == "code") {
      write_fenced(source, language, writer, number);
    } else if (!is_blank(source)) {
      writer.locate(1 + static_cast<std::int64_t>(source.find_first_not_of('\n')), number);
      writer.verbatim(source);
    }
    for (const Json& output : member(cell, "outputs")) write_output(file, output, writer);
  }
  return writer.finish();
}

}  // namespace longreach::documents
