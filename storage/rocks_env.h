#pragma once

#include <rocksdb/version.h>

#include <memory>

#include "storage/folder.h"

// 1002 is 10.2.
#define LONGREACH_ROCKSDB (ROCKSDB_MAJOR * 100 + ROCKSDB_MINOR)

namespace rocksdb {
class Env;
}

namespace longreach::storage {

// An environment in which RocksDB reaches the disk only through `folder`, which must outlive it. It takes no
// lock of its own, since it runs under the store's.
std::unique_ptr<rocksdb::Env> make_rocks_env(const Folder& folder);

}  // namespace longreach::storage
