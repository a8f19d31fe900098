#pragma once

#include <functional>

#include "storage/ledger.h"
#include "storage/transaction.h"

namespace longreach::storage {

// Makes the ledger agree with the files, deletes what no context has, and brings an older store up to this
// format. Its work grows with the store, so it is for what follows a crash, damage or a removal.
void audit(const Folder& folder, const Transaction& transaction, const Warn& warn);

// As transact(), with a ledger that has first been audited if it needs that.
void with_ledger(const Folder& folder, const Warn& warn,
                 const std::function<void(Ledger&, const Marker&)>& body);

}  // namespace longreach::storage
