#pragma once

#include "storage/locations.h"
#include "storage/records.h"
#include "storage/store.h"

// The store as its users see it: what contexts are made from, and how they are listed, checked and removed.
namespace longreach {

using storage::data_folder;
using storage::default_store;
using storage::Input;
using storage::InputPart;
using storage::kDocumentRole;
using storage::kImageRole;
using storage::kPromptRole;
using storage::kUserRole;
using storage::Records;
using storage::Store;
using storage::StoredContext;
using storage::StoredWeights;

// Whether a part only says how others are arranged, and holds no text of the user's.
bool is_annotation(const InputPart& part);

}  // namespace longreach
