#pragma once

#include "storage/store.h"

// The store as its users see it: what contexts are made from, and how they are listed, checked and removed.
namespace longreach {

using storage::Input;
using storage::InputPart;
using storage::kDocumentRole;
using storage::Store;
using storage::StoredContext;

}  // namespace longreach
