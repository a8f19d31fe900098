longreach_test(memory SOURCES faults_test.cpp machine_test.cpp tiers_test.cpp LIBRARIES longreach_memory)
