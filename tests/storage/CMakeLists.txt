longreach_test(storage SOURCES storage_test.cpp LIBRARIES longreach_storage)
