longreach_test(checkpoint
  SOURCES config_test.cpp folder_test.cpp hub_test.cpp
  LIBRARIES longreach_models)
