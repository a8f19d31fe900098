#pragma once

#include "storage/store.h"

// The store as its users see it: what contexts are made from, and how they are listed, checked and removed.
namespace longreach {

using storage::Input;
using storage::InputPart;
using storage::kDocumentRole;
using storage::kImageRole;
using storage::kPromptRole;
using storage::kUserRole;
using storage::Store;
using storage::StoredContext;

// $XDG_CACHE_HOME/longreach, or else ~/.cache/longreach. The program keeps its contexts there. This store
// alone has its saved conversations elsewhere: in $XDG_DATA_HOME/longreach, or else ~/.local/share/longreach.
std::filesystem::path default_store();

// Whether a part only says how others are arranged, and holds no text of the user's.
bool is_annotation(const InputPart& part);

}  // namespace longreach
