#include "documents/read.h"

#include <fmt/core.h>

#include "documents/file_format.h"
#include "documents/office/archive.h"
#include "documents/office/rtf.h"
#include "documents/pdf/pdf.h"
#include "documents/text/csv.h"
#include "documents/text/encoding.h"
#include "documents/unicode.h"
#include "documents/web/html.h"
#include "documents/web/mail.h"
#include "documents/web/notebook.h"

namespace longreach::documents {
namespace {

// A compressed archive in a mail in an archive takes four.
constexpr int kDeepestFile = 6;

Document read_as_written(const File& file) {
  refuse_binary_format(file.name, file.bytes);
  std::string text = decode_text(file, file.bytes);
  file.count_text(std::ssize(text));
  return {file.name, std::move(text)};
}

bool is_csv(const File& file) { return file.extension() == ".csv" || file.extension() == ".tsv"; }

Document read_single(const File& file) {
  if (is_rtf(file.bytes)) return read_rtf(file);
  refuse_binary_format(file.name, file.bytes);
  if (is_html(file)) return read_html(file);
  if (file.extension() == ".ipynb") return read_notebook(file);
  return is_csv(file) ? read_csv(file) : read_as_written(file);
}

std::vector<Document> read_by_format(const File& file) {
  if (is_pdf(file.bytes)) return read_pdf(file);
  if (is_archive(file.bytes)) return read_archive(file);
  if (is_mail(file)) return read_mail(file);
  std::vector<Document> documents;
  documents.push_back(read_single(file));
  return documents;
}

[[noreturn]] void refuse_blank(const File& file) {
  file.refuse(fmt::format("is {}. Give a file that has text in it.", file.bytes.empty() ? "empty" : "blank"));
}

std::vector<Document> read_any(const File& file) {
  if (file.bytes.empty()) refuse_blank(file);
  std::vector<Document> documents = read_by_format(file);
  std::erase_if(documents,
                [](const Document& document) { return !document.image && is_blank(document.text); });
  if (documents.empty()) refuse_blank(file);
  return documents;
}

}  // namespace

std::vector<Document> read_inner_file(const File& outer, std::string name, std::string_view bytes) {
  const File file{std::move(name), bytes, outer.options, outer.usage, outer.depth + 1};
  if (file.depth > kDeepestFile)
    file.refuse(fmt::format("lies over {} files deep. Unpack it.", kDeepestFile));
  file.options.poll();
  return read_any(file);
}

std::vector<Document> read_document(const std::string& name, std::string_view bytes,
                                    const ReadOptions& options) {
  Usage usage;
  return read_any({name, bytes, options, usage});
}

Document read_plain_text(const std::string& name, std::string_view bytes, const ReadOptions& options) {
  Usage usage;
  const File file{name, bytes, options, usage};
  Document document = read_as_written(file);
  if (is_blank(document.text)) refuse_blank(file);
  return document;
}

bool is_container(const std::string& name, std::string_view head) {
  const ReadOptions options;
  Usage usage;
  const File file{name, head, options, usage};
  return is_pdf(head) || is_archive(head) || is_rtf(head) || is_mail(file) || file.extension() == ".ipynb";
}

bool needs_parser(const std::string& name, std::string_view bytes) {
  const ReadOptions options;
  Usage usage;
  const File file{name, bytes, options, usage};
  return is_container(name, bytes) || is_html(file) || is_csv(file);
}

}  // namespace longreach::documents
