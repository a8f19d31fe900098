pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

longreach_library(storage file.cpp file_system.cpp read_queue.cpp ring_queue.cpp segments.cpp write_queue.cpp)
target_link_libraries(longreach_storage PUBLIC PkgConfig::xxhash PRIVATE PkgConfig::liburing)
