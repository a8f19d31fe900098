longreach_test(memory
  SOURCES faults_test.cpp kept_test.cpp machine_test.cpp mapped_file_test.cpp tiers_test.cpp uploads_test.cpp
  LIBRARIES longreach_memory)
