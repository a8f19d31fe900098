#include "documents/office/archive.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "documents/office/formats.h"
#include "documents/office/unpacker.h"
#include "documents/office/xml.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

// Nothing, for a zip that is no document.
std::optional<Document> read_package(const File& file) {
  Package package(file);
  Writer writer(file);
  if (package.has("[Content_Types].xml") && package.has("_rels/.rels")) {
    const std::string part = Relationships(package, "").by_type("officeDocument");
    const std::string name = lower_ascii(part);
    if (name.ends_with(".bin")) file.refuse("is a binary workbook. Save it as .xlsx.");
    if (name.starts_with("word/")) {
      write_docx(package, part, writer);
    } else if (name.starts_with("xl/")) {
      write_xlsx(package, part, writer);
    } else if (name.starts_with("ppt/")) {
      write_pptx(package, part, writer);
    } else {
      file.refuse(
          "is a damaged Office file, or one that is not docx, xlsx or pptx. Save it as one of those, or as "
          "PDF.");
    }
  } else if (package.has("META-INF/container.xml") && !package.has("content.xml")) {
    write_epub(package, writer);
  } else if (package.has("content.xml") &&
             (package.has("META-INF/manifest.xml") || package.has("mimetype"))) {
    write_open_document(package, writer);
  } else {
    return std::nullopt;
  }
  if (writer.empty())
    file.refuse("has no text. If it holds pictures of text, save it as PDF, and give that.");
  return writer.finish();
}

// The member's reader gets the memory that is left beside the member.
std::vector<Document> read_member(const File& file, std::string name, std::string_view bytes) {
  ReadOptions options = file.options;
  options.max_memory_bytes -= std::ssize(bytes);
  return read_inner_file({file.name, file.bytes, options, file.usage, file.depth}, std::move(name), bytes);
}

std::vector<Document> read_compressed_file(const File& file, std::string_view bytes) {
  // The reader goes by the extension that is left, as in "table.csv.gz".
  std::string inner = file.name;
  const std::string extension = file.extension();
  if (extension == ".gz" || extension == ".bz2" || extension == ".xz" || extension == ".zst")
    inner.resize(inner.size() - extension.size());
  try {
    std::vector<Document> documents = read_member(file, inner, bytes);
    for (Document& document : documents) document.name.replace(0, inner.size(), file.name);
    return documents;
  } catch (const TooMuchText&) {
    throw;
  } catch (const ExpandsTooFar&) {
    throw;
  } catch (const ReadError& error) {
    std::string message = error.what();
    const std::string shown = printable_line(inner);
    if (message.starts_with(shown)) message.replace(0, shown.size(), printable_line(file.name));
    throw ReadError(message);
  }
}

bool is_hidden_member(const std::filesystem::path& name) {
  return std::any_of(name.begin(), name.end(), [](const std::filesystem::path& step) {
    return (step.native().starts_with('.') && step != "..") || step == "__MACOSX";
  });
}

class SkippedMembers {
 public:
  void add(std::string_view reason, std::string_view name) {
    Group& group = groups_[reason];
    if (++group.count <= 3) group.names.push_back(printable_line(name));
  }

  bool empty() const { return groups_.empty(); }

  std::string summary() const {
    std::vector<std::string> parts;
    parts.reserve(groups_.size());
    for (const auto& [reason, group] : groups_) {
      parts.push_back(fmt::format("{} {} ({}{})", group.count, reason, fmt::join(group.names, ", "),
                                  group.count > 3 ? ", ..." : ""));
    }
    return fmt::to_string(fmt::join(parts, "; "));
  }

 private:
  struct Group {
    int count = 0;
    std::vector<std::string> names;
  };
  std::map<std::string_view, Group> groups_;
};

}  // namespace

bool is_archive(std::string_view head) {
  using namespace std::string_view_literals;
  const auto has = [&](std::size_t offset, std::string_view signature) {
    return head.size() > offset && head.substr(offset).starts_with(signature);
  };
  return has(0, "PK\3\4") || has(0, "PK\5\6") || has(0, "\x1F\x8B\x08") ||
         (has(0, "BZh") && has(4, "1AY&SY")) || has(0, "\xFD\x37zXZ") || has(0, "\x28\xB5\x2F\xFD") ||
         has(0, "7z\xBC\xAF") || has(257, "ustar\0"sv) || has(257, "ustar  \0"sv);
}

std::vector<Document> read_archive(const File& file) {
  std::vector<Document> documents;
  if (file.bytes.starts_with("PK\3\4")) {
    if (std::optional<Document> document = read_package(file)) {
      documents.push_back(std::move(*document));
      return documents;
    }
  }
  SkippedMembers skipped;
  for (Unpacker archive(file); archive.next();) {
    if (archive.is_compressed_file()) return read_compressed_file(file, archive.read_all());
    if (archive.is_folder()) continue;
    const std::string name = archive.name();
    if (archive.is_encrypted()) file.refuse("is encrypted. Unpack it with its password, and give the files.");
    if (is_hidden_member(name)) {
      skipped.add("hidden", name);
    } else if (!archive.is_plain_file()) {
      skipped.add("linked or special", name);
    } else {
      const std::string bytes = archive.read_all();
      try {
        std::ranges::move(read_member(file, file.name + '/' + name, bytes), std::back_inserter(documents));
        file.count_text(std::ssize(file.name) + std::ssize(name));
      } catch (const TooMuchText&) {
        throw;
      } catch (const ExpandsTooFar&) {
        throw;
      } catch (const ReadError&) {
        skipped.add("empty or unreadable", name);
      }
    }
  }
  if (documents.empty() && skipped.empty()) file.refuse("holds no files.");
  if (documents.empty())
    file.refuse(fmt::format("holds nothing that can be read: {}. Unpack it, and give a file to see why.",
                            skipped.summary()));
  if (!skipped.empty()) file.warn(fmt::format("has members that were skipped: {}.", skipped.summary()));
  return documents;
}

}  // namespace longreach::documents
