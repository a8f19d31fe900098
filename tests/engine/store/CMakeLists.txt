longreach_test(engine_store
  SOURCES repair_test.cpp reuse_test.cpp state_test.cpp weights_test.cpp
  LIBRARIES longreach_engine emulated_gpu)
