#include "storage/journal.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "storage/lock.h"

namespace longreach::storage {

File Shelf::lock(const Warn& warn) const {
  folder.make(name);
  return lock_folder(folder, name, warn);
}

void Shelf::publish(const File& written, const std::filesystem::path& to) const {
  written.sync();
  folder.sync({});
  folder.sync_path();
  folder.rename(unfinished(), to);
  folder.sync(name);
}

std::optional<JournalContents> Shelf::read(ContextId id, Texts texts) const {
  const std::optional<File> journal = File::open_if_present(folder, file(id), O_RDONLY);
  return journal ? std::optional(read_journal(*journal, texts)) : std::nullopt;
}

void Shelf::warn_of_loss(ContextId id, const JournalContents& contents, const Warn& warn) const {
  if (contents.lost_records == 0) return;
  warn(fmt::format(
      "{} is damaged, and {} of its records had to be left out. The rest is whole. Check that disk.",
      (folder.path() / file(id)).string(), contents.lost_records));
}

Journal Journal::write(const Shelf& shelf, ContextId id, const Input& input, const JournalState& state) {
  const Folder& folder = shelf.folder;
  folder.remove(shelf.unfinished());
  try {
    File file(folder, shelf.unfinished(), O_RDWR | O_CREAT | O_EXCL);
    file.hold(1);
    RecordWriter writer(file, {}, state);
    writer.write_all(input);
    shelf.publish(file, shelf.file(id));
    return {shelf, id, std::move(file), writer.end()};
  } catch (const StoreError&) {
    folder.file_system().remove(folder.path() / shelf.unfinished());
    throw;
  }
}

std::optional<Journal> Journal::open(const Shelf& shelf, ContextId id, JournalContents& contents) {
  std::optional<File> file = File::open_for_update(shelf.folder, shelf.file(id), O_NOFOLLOW);
  if (!file) return std::nullopt;
  if (file->held() > 0) {
    throw StoreError(
        "that conversation is open in another chat. End that first, or add --no-store to work on a copy.");
  }
  file->hold(1);
  contents = read_journal(*file, Texts::kLoad);
  return Journal(shelf, id, std::move(*file), contents.end);
}

// It opens the file anew, so that a disk that was read-only says so, and is used once it is not.
void Journal::append(std::string_view more, std::span<const InputPart> parts, const JournalState& state) {
  const File file(shelf_.folder, shelf_.file(id_), O_WRONLY | O_NOFOLLOW);
  try {
    if (file.size() > end_.offset) {
      file.resize(end_.offset);  // What an append that failed has left.
      file.sync();
    }
    RecordWriter writer(file, end_, state);
    writer.append(more, parts);
    file.sync();
    end_ = writer.end();
  } catch (const StoreError&) {
    shelf_.folder.file_system().resize(file.descriptor(), end_.offset);
    throw;
  }
}

bool Journal::is_intact() const {
  // Its own hold shows through another descriptor of the same file, and not through its own.
  const std::optional<File> named = File::open_if_present(shelf_.folder, shelf_.file(id_), O_RDONLY);
  return named && named->held() > 0 && named->size() == file_.size() && file_.size() >= end_.offset;
}

}  // namespace longreach::storage
