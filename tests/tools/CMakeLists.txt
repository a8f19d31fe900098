longreach_test(tools
  SOURCES input_test.cpp quantity_test.cpp terminal_test.cpp
  LIBRARIES longreach_tools)
