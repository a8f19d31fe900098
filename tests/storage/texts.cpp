#include "tests/storage/texts.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <fstream>
#include <sstream>

#include "storage/codec.h"

namespace longreach::test {

using storage::Chain;
using storage::Hasher;

std::string Text::body(std::int64_t page) const {
  const auto prefix = std::span(tokens).first((page + 1) * kPageTokens);
  std::uint64_t word = Hasher().add(fingerprint).add_bytes(std::as_bytes(prefix)).digest().low;
  std::string bytes(kBodyBytes, '\0');
  for (char *at = bytes.data(), *end = at + kBodyBytes; at < end; at += sizeof word, ++word) {
    std::memcpy(at, &word, sizeof word);
  }
  return bytes;
}

std::string Text::token_bytes(std::int64_t page) const {
  return {reinterpret_cast<const char*>(&tokens[page * kPageTokens]), kPageTokens * sizeof tokens[0]};
}

Text Text::fork(const std::string& file, std::int64_t kept, std::int64_t added) const {
  Text text = *this;
  text.growth.reset();
  text.tokens.resize(kept * kPageTokens);
  while (std::ssize(text.tokens) <= (kept + added) * kPageTokens) {
    const std::uint64_t hash = Hasher().add(file).add(std::uint64_t{text.tokens.size()}).digest().low;
    text.tokens.push_back(static_cast<std::int32_t>(hash >> 33));
  }
  std::string words;
  for (const std::int32_t token : text.tokens) words += fmt::format("{:x} ", token);
  text.input = {.model = "tiny", .parts = {{storage::kDocumentRole, file, 1, words}}};
  return text;
}

Text Text::saved_as(const std::string& name) const {
  Text text = *this;
  text.input.name = name;
  return text;
}

Text Text::as_prompt(const std::string& salt) const {
  Text text = *this;
  text.input.parts[0].role = storage::kPromptRole;
  text.input.salt = salt;
  return text;
}

Text Text::growing(storage::ContextId id) const {
  Text text = *this;
  text.growth = {id};
  return text;
}

Text document(const std::string& file, std::int64_t pages) { return Text().fork(file, 0, pages); }

std::error_code write_page(Chain& chain, const Text& text, std::int64_t page) {
  std::array<storage::Sector, 2> slot{};
  std::memcpy(slot[1].bytes, text.body(page).data(), kBodyBytes);
  return chain.write(page, std::as_writable_bytes(std::span(slot)));
}

bool holds_page(const Chain& chain, const Text& text, std::int64_t page) {
  storage::Sector body{};
  chain.file(page).read(body.bytes, chain.body_offset(page));
  return std::memcmp(body.bytes, text.body(page).data(), kBodyBytes) == 0;
}

std::string survey(const Chain& chain, const Text& text) {
  std::string letters(chain.size(), '-');
  for (std::int64_t page = 0; page < chain.size(); ++page) {
    if (chain.found(page)) letters[page] = holds_page(chain, text, page) ? '+' : '!';
  }
  return letters;
}

std::unique_ptr<Chain> User::open(const Text& text, std::optional<storage::ContextId> predecessor) {
  const storage::PageSource source{text.fingerprint, text.tokens, kPageTokens,
                                   {{kBodyBytes}},   {},          text.growth};
  return std::make_unique<Chain>(folder, limits, text.input, source, warnings.sink(), predecessor);
}

void User::grow(Chain& chain, const Text& text, std::int64_t kept) {
  chain.grow(kept, std::span(text.tokens).subspan(kept * kPageTokens), {}, 0, warnings.sink());
}

void User::fill(Chain& chain, const Text& text, std::int64_t end) {
  const std::string letters = survey(chain, text);
  for (std::int64_t page = 0; page < std::min(end, chain.size()); ++page) {
    if (letters[page] == '+') continue;
    if (const std::error_code error = write_page(chain, text, page)) throw folder.write_error(error);
  }
  chain.flush(warnings.sink());
}

storage::ContextId User::ingest(const Text& text, std::int64_t end) {
  const auto chain = open(text);
  fill(*chain, text, end);
  return chain->id();
}

std::map<std::string, std::int64_t> User::stored() const {
  std::map<std::string, std::int64_t> pages;
  for (const storage::StoredContext& context : store.list()) {
    pages[context.input.parts.empty() ? "?" : context.input.parts[0].file] += context.stored_pages;
  }
  return pages;
}

Files files_in(const std::filesystem::path& folder) {
  Files files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    std::ostringstream bytes;
    bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    files[entry.path()] = bytes.str();
  }
  return files;
}

Files named(Files files, std::string_view part) {
  std::erase_if(files, [&](const auto& file) { return file.first.find(part) == std::string::npos; });
  return files;
}

std::string holder_of(const Files& files, std::string_view bytes) {
  for (const auto& [path, contents] : files) {
    if (contents.find(bytes) != std::string::npos) return path;
  }
  return {};
}

}  // namespace longreach::test
