longreach_test(engine
  SOURCES answer_form_test.cpp chat_test.cpp context_test.cpp gpu_test.cpp index_test.cpp loop_detector_test.cpp
    plan_test.cpp ranks_test.cpp reader_test.cpp recent_pages_test.cpp runtime_test.cpp scheduler_test.cpp service_test.cpp settings_test.cpp
    speculation_test.cpp survey_test.cpp unwrap_test.cpp
  LIBRARIES longreach_engine emulated_gpu)
longreach_test(grammar SOURCES grammar_test.cpp LIBRARIES longreach_engine)
