pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(rocksdb REQUIRED IMPORTED_TARGET rocksdb)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

longreach_library(storage
  audit.cpp catalogue.cpp chain.cpp committer.cpp context_files.cpp context_record.cpp file.cpp file_system.cpp
  folder.cpp image_rows.cpp input_file.cpp inventory.cpp journal.cpp journal_format.cpp key_list.cpp lease.cpp
  ledger.cpp locations.cpp lock.cpp marker.cpp migration.cpp page_table.cpp read_queue.cpp records.cpp
  reservation.cpp ring_queue.cpp rocks_env.cpp segment.cpp spill.cpp state_table.cpp store.cpp
  transaction.cpp weights_file.cpp write_queue.cpp)
target_link_libraries(longreach_storage PUBLIC PkgConfig::xxhash PRIVATE PkgConfig::liburing PkgConfig::rocksdb)
