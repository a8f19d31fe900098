longreach_test(engine SOURCES context_test.cpp planning_test.cpp reader_test.cpp LIBRARIES longreach_engine)
