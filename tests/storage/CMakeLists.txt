longreach_test(storage
  SOURCES
    chain_test.cpp damage_test.cpp faults_test.cpp files_test.cpp folder_test.cpp formats_test.cpp
    growth_test.cpp image_rows_test.cpp journal_test.cpp migration_test.cpp records_test.cpp room_test.cpp
    sharing_test.cpp simulated_disk.cpp texts.cpp weights_test.cpp workload.cpp
  LIBRARIES longreach_storage)
target_compile_definitions(storage_test PRIVATE LONGREACH_STORES="${CMAKE_CURRENT_SOURCE_DIR}/stores")
# Unlike the other tests, these spend much of their time in their own disk.
set_source_files_properties(simulated_disk.cpp texts.cpp PROPERTIES COMPILE_OPTIONS -O1)
