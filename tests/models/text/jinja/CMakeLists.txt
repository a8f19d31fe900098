longreach_test(jinja SOURCES chat_template_test.cpp jinja_test.cpp LIBRARIES longreach_models)
