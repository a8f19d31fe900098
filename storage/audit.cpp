#include "storage/audit.h"

#include "storage/migration.h"

namespace longreach::storage {

void audit(const Folder& folder, const Transaction& transaction, const Warn& warn) {
  Ledger ledger(folder, transaction.catalogue);
  ledger.call_for_audit();  // So that another follows, if this one is cut short.
  Inventory inventory(folder, ledger);
  upgrade(inventory, transaction.catalogue, transaction.marker);
  move_saved_inputs(inventory, warn);

  std::map<ContextId, ContextRecord> records;
  std::vector<ContextId> empty;  // Conversations in which all was taken back.
  for (const auto& [id, context] : inventory.contexts) {
    if (!context.has_input && context.files.bytes == 0 && !context.files.in_use) {
      empty.push_back(id);
    } else {
      records[id] = context.record;
    }
  }
  for (const ContextId id : empty) inventory.drop(id);
  inventory.sweep();
  for (const Digest& key : inventory.lost) transaction.catalogue.erase(key);
  ledger.reset(records, inventory.rows);
}

void with_ledger(const Folder& folder, const Warn& warn,
                 const std::function<void(Ledger&, const Marker&)>& body) {
  transact(folder, warn, [&](const Transaction& transaction) {
    Ledger ledger(folder, transaction.catalogue);
    if (transaction.marker.version < kFormatVersion || !ledger.is_balanced())
      audit(folder, transaction, warn);
    body(ledger, transaction.marker);
  });
}

}  // namespace longreach::storage
