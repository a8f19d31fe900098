longreach_test(vision SOURCES vision_test.cpp LIBRARIES longreach_models)
