#include "tools/uploads/uploads.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

#include "documents/read.h"
#include "tools/process.h"
#include "tools/stopwatch.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using enum Upload::Stage;

constexpr std::chrono::milliseconds kUploadWait(100);

void fail(Upload& upload, const std::string& error) {
  upload.stage = kDone;
  upload.progress.reset();
  upload.error = error;
}

std::vector<std::shared_ptr<const Document>> share_each(std::vector<Document> documents) {
  std::vector<std::shared_ptr<const Document>> shared;
  for (Document& document : documents) {
    if (!document.image) shared.push_back(std::make_shared<const Document>(std::move(document)));
  }
  return shared;
}

}  // namespace

std::string damage_message(const DamageError& error) {
  return fmt::format("{}. Delete the file, and upload it again.", error.what());
}

NoSuchUpload::NoSuchUpload(const std::string& id)
    : std::runtime_error(fmt::format("There is no file '{}'. GET /v1/files lists them.",
                                     fit(printable_line(id.substr(0, 256)), 64))) {}

Uploads::Uploads(UploadStore& store, Extractor& extractor, Service& service, std::mutex& tokenizing,
                 const std::string& model, const storage::Warn& warn)
    : store_(store),
      extractor_(extractor),
      service_(service),
      tokenizing_(tokenizing),
      indexer_(fmt::format("{} {}", model, service.embedder().value_or(kNoEncoder))) {
  try {
    list();
  } catch (const StoreError& error) {  // The other routes work without them.
    warn(error.what());
  }
  reader_ = std::jthread(&Uploads::work, this, kWaiting, &Uploads::read);
  indexing_ = std::jthread(&Uploads::work, this, kIndexing, &Uploads::index);
}

Uploads::~Uploads() { close(); }

void Uploads::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

// An error is not stored, since another start may have what was lacking: more RAM, or Tesseract.
Upload Uploads::load(const std::string& id) const {
  Upload upload{id, {{id}, "user_data"}};
  try {
    const std::optional<Records::Reader> original = store_.open(id);
    if (!original) throw NoSuchUpload(id);
    upload.label = UploadStore::label_of(*original);
  } catch (const DamageError& error) {
    fail(upload, damage_message(error));
    return upload;
  }
  upload.text = store_.text_label(id);
  if (!upload.text) return upload;
  upload.tokens = store_.tokens(id, indexer_);
  upload.stage = upload.tokens || upload.text->image ? kDone : kIndexing;
  return upload;
}

Uploads::Entry& Uploads::entry_of(const std::string& id) {
  if (!store_.contains(id)) {
    entries_.erase(id);
    throw NoSuchUpload(id);
  }
  if (const auto known = entries_.find(id); known != entries_.end()) return known->second;
  changed_.notify_all();
  return entries_.emplace(id, Entry{load(id)}).first->second;
}

Upload Uploads::find(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  return entry_of(id).upload;
}

std::vector<Upload> Uploads::list() {
  std::vector<Upload> uploads;
  for (const std::string& id : store_.ids()) {
    try {
      uploads.push_back(find(id));
    } catch (const NoSuchUpload&) {
      continue;  // It has just been deleted.
    }
  }
  return uploads;
}

void Uploads::remove(const std::string& id) {
  const std::scoped_lock one_text(removing_);
  if (!store_.contains(id)) throw NoSuchUpload(id);
  std::optional<std::vector<Document>> text = store_.text(id);
  store_.remove(id);
  {
    std::unique_lock lock(mutex_);
    entries_.erase(id);
    changed_.notify_all();
    changed_.wait(lock, [&] { return closed_ || being_indexed_ != id; });
  }
  if (!text) return;
  const std::scoped_lock turn(tokenizing_);
  service_.forget(share_each(std::move(*text)));
}

// A signal ends Tesseract too, which must not pass for a fault of the file.
void Uploads::require_open() const {
  if (closed_ || is_interrupted()) throw ServiceClosed("The server is shutting down.");
}

Upload Uploads::await(const std::string& id, bool indexed, const Poll& poll) {
  for (std::unique_lock lock(mutex_);; changed_.wait_for(lock, kUploadWait)) {
    auto& [upload, wanted] = entry_of(id);
    const bool soon_indexed = upload.stage == kIndexing && (being_indexed_.empty() || being_indexed_ == id);
    if (upload.error && (indexed || !upload.text)) throw documents::ReadError(*upload.error);
    if (upload.text && !(indexed && soon_indexed)) return upload;
    wanted = true;
    require_open();
    poll();
  }
}

std::vector<Document> Uploads::documents(const std::string& id, const Poll& poll) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    await(id, false, poll);
    if (std::optional<std::vector<Document>> text = store_.text(id)) return std::move(*text);
    update(id, [](Upload& upload) {
      if (upload.stage != kReading) upload = {upload.id, upload.label};
    });
  }
  throw StoreError("The text of the file is lost as soon as it is stored. Check the store's disk.");
}

void Uploads::update(const std::string& id, const std::function<void(Upload&)>& change) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = entries_.find(id); entry != entries_.end()) change(entry->second.upload);
  changed_.notify_all();
}

Uploads::Poll Uploads::poll_for(const std::string& id) {
  return [this, id, checked = Stopwatch()]() mutable {
    require_open();
    if (checked.seconds() < std::chrono::duration<double>(kUploadWait).count()) return;
    checked = {};
    find(id);
  };
}

Uploads::Entry* Uploads::next_in(Upload::Stage stage) {
  Entry* next = nullptr;
  for (auto& [id, entry] : entries_) {
    if (entry.upload.stage == stage && (next == nullptr || (entry.wanted && !next->wanted))) next = &entry;
  }
  return next;
}

void Uploads::work(Upload::Stage stage, Step step) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (stage == kIndexing) being_indexed_.clear();
    changed_.notify_all();
    changed_.wait(lock, [&] { return closed_ || next_in(stage) != nullptr; });
    if (closed_) return;
    Upload& next = next_in(stage)->upload;
    if (stage == kIndexing) being_indexed_ = next.id;
    if (stage == kWaiting) next.stage = kReading;
    const Upload upload = next;
    lock.unlock();
    try {
      (this->*step)(upload);
    } catch (const ServiceClosed&) {
      return close();
    } catch (const QueueFull&) {
      std::this_thread::sleep_for(kUploadWait);
    } catch (const DamageError& error) {
      update(upload.id, [&](Upload& failed) { fail(failed, damage_message(error)); });
    } catch (const std::exception& error) {
      update(upload.id, [&](Upload& failed) { fail(failed, error.what()); });
    }
    malloc_trim(0);
  }
}

void Uploads::read(const Upload& upload) {
  const std::string& id = upload.id;
  // Another server may have read it meanwhile.
  std::optional<TextLabel> text = store_.text(id) ? store_.text_label(id) : std::nullopt;
  if (!text) {
    const std::optional<Records::Reader> original = store_.open(id);
    if (!original) throw NoSuchUpload(id);
    text = store_.put_text(
        id, extractor_.read(upload.label.file, std::bind_front(&Records::Reader::body, &*original),
                            poll_for(id)));
  }
  update(id, [&](Upload& done) {
    done.stage = text->image ? kDone : kIndexing;
    done.text = std::move(text);
  });
}

void Uploads::index(const Upload& upload) {
  const std::string& id = upload.id;
  const Poll poll = poll_for(id);
  std::vector<std::shared_ptr<const Document>> shared = share_each(documents(id, poll));
  std::unique_lock turn(tokenizing_);
  const auto on_progress = [&](const Progress& progress) {
    turn = {};
    poll();
    if (progress.total <= 0) return;
    const double share = static_cast<double>(progress.done) / static_cast<double>(progress.total);
    update(id, [&](Upload& indexed) { indexed.progress = std::min(share, 1.0); });
  };
  const std::int64_t tokens = service_.index(std::move(shared), {on_progress});
  turn = {};
  store_.put_tokens(id, indexer_, tokens);
  update(id, [&](Upload& done) {
    if (!done.text) return;  // It is being read again.
    done.stage = kDone;
    done.progress.reset();
    done.tokens = tokens;
  });
}

}  // namespace longreach::tools
