#include "engine/api/recorder.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "kernels/blocks.h"
#include "storage/locations.h"

namespace longreach {
namespace {

// Three numbers in decimal.
constexpr std::int64_t kLandmarkBytes = 32;

storage::JournalState state_of(const Transcript& transcript) {
  return {transcript.tokens(), transcript.tokens() / kernels::kPageTokens, storage::now()};
}

}  // namespace

Recorder::Recorder(const std::filesystem::path& store)
    : store_(store), data_(storage::data_folder(store)), id_(storage::random_number()) {}

storage::Shelf Recorder::shelf(bool saved) const {
  return saved ? storage::Shelf{data_, storage::kSavedFolder}
               : storage::Shelf{store_, storage::kInputsFolder};
}

Input Recorder::resume(const StoredContext& stored, const storage::Warn& warn) {
  name_ = stored.input.name;
  if (storage::list_contexts(data_, storage::kSavedFolder).contains(stored.id)) {
    const storage::File lock = shelf(true).lock(warn);
    storage::JournalContents contents;
    if (auto journal = storage::Journal::open(shelf(true), stored.id, contents)) {
      shelf(true).warn_of_loss(stored.id, contents, warn);
      journal_.emplace(std::move(*journal));
      id_ = stored.id;
      return std::move(contents.input);
    }
  }
  // It is an input that there was no room to move, and goes on as a copy.
  return Store(store_.path(), warn).read(stored.id);
}

void Recorder::has(const Transcript& transcript) {
  if (journal_) written_ = end_of(transcript);
}

std::int64_t Recorder::cached_bytes(const Transcript& transcript) const {
  if (!name_.empty() && data_.path() != store_.path()) return 0;
  // The store counts a saved one's file by itself. One that is written anew lies beside the old for a moment.
  const End from = written_.value_or(End());
  const auto last_path = transcript.spans.empty() ? 0 : std::ssize(transcript.spans.back().path);
  std::int64_t bytes = (journal_ && name_.empty() ? journal_->bytes() : 0) +
                       storage::record_bytes(std::ssize(transcript.text) - from.byte, last_path);
  for (const Span& span : std::span(transcript.spans).subspan(from.spans)) {
    const std::int64_t image = span.picture ? std::ssize(*span.picture->file) : 0;
    bytes +=
        image + 2 * storage::record_bytes(std::ssize(span.landmarks) * kLandmarkBytes, std::ssize(span.path));
  }
  return bytes;
}

void Recorder::record(const Transcript& transcript, const storage::Warn& warn) {
  if (!journal_ && name_.empty() && transcript.spans.empty()) return;
  if (!written_ || !journal_ || !journal_->is_intact()) return rewrite(transcript, warn);
  if (!is_behind(transcript)) return;
  const auto [spans, byte] = *written_;
  const Extent more = spans > 0 ? Extent{byte, transcript.extents[spans - 1].end} : Extent();
  const bool after_load = spans > 0 && transcript.spans[spans - 1].kind == Span::Kind::kLoad;
  journal_->append(more.of(transcript.text), to_parts(transcript.steps(spans), after_load),
                   state_of(transcript));
  written_ = end_of(transcript);
}

void Recorder::rewrite(const Transcript& transcript, const storage::Warn& warn) {
  const storage::Shelf own = shelf(!name_.empty());
  const storage::File lock = own.lock(warn);
  if (name_.empty() && transcript.spans.empty()) {
    own.folder.remove(own.file(id_));
    own.folder.sync(own.name);
    journal_.reset();
    written_ = End();
    return;
  }
  write(id_, name_, transcript);
}

void Recorder::write(storage::ContextId id, const std::string& name, const Transcript& transcript) {
  Input input = transcript.input();
  input.name = name;
  journal_.emplace(storage::Journal::write(shelf(!name.empty()), id, input, state_of(transcript)));
  written_ = end_of(transcript);
}

void Recorder::save_as(const std::string& name, const Transcript& transcript, const storage::Warn& warn) {
  if (!name_.empty()) record(transcript, warn);
  if (name == name_) return;
  const auto stored = Store(store_.path(), warn).list();
  const bool was_cached = name_.empty() && journal_;
  const storage::ContextId id = name_.empty() ? id_ : storage::random_number();
  {
    const storage::Shelf saved = shelf(true);
    const storage::File lock = saved.lock(warn);
    bool taken = std::ranges::any_of(
        stored, [&](const auto& other) { return other.id != id && other.input.name == name; });
    // Another chat may have saved in between.
    for (const storage::ContextId other : storage::list_contexts(data_, saved.name)) {
      if (std::ranges::any_of(
              stored, [&](const auto& known) { return known.id == other && !known.input.name.empty(); }))
        continue;
      taken |=
          saved.read(other, storage::Texts::kSkip).value_or(storage::JournalContents()).input.name == name;
    }
    if (taken) {
      throw std::runtime_error(
          fmt::format("another conversation is saved as '{}'.\nChoose another name, or remove it with "
                      "'longreach store rm'.",
                      name));
    }
    write(id, name, transcript);
  }
  id_ = id;
  name_ = name;
  // Should this fail, the copy goes when the context is evicted or removed.
  if (was_cached) store_.file_system().remove(store_.path() / shelf(false).file(id));
}

void Recorder::reset() {
  id_ = storage::random_number();
  name_.clear();
  journal_.reset();
  written_.reset();
}

}  // namespace longreach
