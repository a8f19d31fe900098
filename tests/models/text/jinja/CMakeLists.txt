longreach_test(jinja SOURCES chat_template_test.cpp jinja_test.cpp LIBRARIES longreach_models)

# For tests/oracle/test_templates.py.
find_package(nlohmann_json REQUIRED)
add_executable(template_probe template_probe.cpp)
target_link_libraries(template_probe PRIVATE longreach_models nlohmann_json::nlohmann_json)
