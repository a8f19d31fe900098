#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "storage/catalogue.h"
#include "storage/context_record.h"

namespace longreach::storage {

// Whose each page is, what it all takes, and what goes next. It is read and changed by key, within one
// transaction, so that a change costs what it touches. Nothing changes on disk before commit().
//
// It trusts the catalogue. Whoever finds that the files differ calls for an audit, in which they have the
// last word.
class Ledger {
 public:
  Ledger(const Folder& folder, Catalogue& catalogue) : folder_(folder), catalogue_(catalogue) {}

  Catalogue& catalogue() const { return catalogue_; }

  // Whether no audit has been called for, and no command has left its work half done.
  bool is_balanced() const;
  // It is durable on return, and needs no room.
  void call_for_audit();
  bool awaits_audit() const { return awaits_audit_; }
  // An audit's result. It replaces all entries, and commits.
  void reset(const std::map<ContextId, ContextRecord>& contexts, const std::map<RowsId, std::int64_t>& rows);

  // What all contexts take, with their pages and rows. Nothing if it has never been audited.
  std::optional<std::int64_t> total() const;
  std::optional<ContextRecord> find(ContextId id) const;
  std::optional<ContextId> find_by_tip(const Digest& tip) const;
  // The bytes at a segment's start that any context has.
  std::int64_t claimed(const SegmentId& segment) const;
  // What stays whatever is evicted: these contexts, and the inputs that are pinned.
  std::int64_t bytes_staying(const std::set<ContextId>& ids) const;

  // Pages and rows go when the last context lets go of them.
  void put(ContextId id, const ContextRecord& record) { replace(id, record); }
  void drop(ContextId id);
  // Counts a file of rows at its whole size. Returns whether the caller has yet to make it so.
  bool put_rows(const RowsShape& shape);

  // Drops what it can, up to this priority, until `bytes` are freed: prompts first, and then the least
  // recently used, each from its last page back, then its images' rows, and then its text. What is shared
  // goes with the last context that has it. Contexts in use stay whole, and so does `own`. Returns what it
  // has freed.
  std::int64_t evict(std::int64_t bytes, Priority priority, ContextId own);

  // Files go first, so that it works on a full disk. A crash in between leaves only names that are lost.
  void commit();
  // The first half of commit().
  void commit_files();
  // Cuts off at once what is neither claimed nor held of these.
  void trim(std::span<const SegmentId> segments) const;

 private:
  void replace(ContextId id, const std::optional<ContextRecord>& record);
  void count(std::int64_t bytes);
  void release(const SegmentId& segment, std::int64_t from, std::int64_t to);
  std::map<RowsId, std::int64_t> rows_of(ImageId image) const;
  void shrink(ContextId id, std::int64_t bytes);

  const Folder& folder_;
  Catalogue& catalogue_;
  bool awaits_audit_ = false;
  std::vector<ContextId> dropped_;
  std::vector<RowsId> dropped_rows_;
  std::vector<SegmentId> released_;
  bool lost_names_ = false;
};

}  // namespace longreach::storage
