find_package(Boost 1.74 REQUIRED CONFIG)
find_package(cereal REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(spdlog REQUIRED)
pkg_check_modules(TOOLS_TEXT REQUIRED IMPORTED_TARGET
  libedit libgit2 libutf8proc yaml-cpp)

longreach_library(tools
  answers.cpp base64.cpp console.cpp json.cpp json_schema.cpp launch.cpp process.cpp progress.cpp quantity.cpp questions.cpp
  sample_text.cpp sources.cpp stored.cpp unicode.cpp
  commands/ask.cpp commands/bench.cpp commands/plan.cpp commands/selftest.cpp commands/store.cpp
  commands/extract.cpp commands/tokenize.cpp
  chat/chat.cpp chat/completion.cpp chat/follower.cpp chat/following.cpp chat/line_editor.cpp
  chat/line_source.cpp chat/repl.cpp chat/stats.cpp
  documents/folder.cpp documents/globs.cpp documents/ignore_rules.cpp documents/input.cpp documents/open_file.cpp
  documents/patterns.cpp documents/repository.cpp documents/skipped.cpp
  eval/agreement.cpp eval/baselines.cpp eval/benchmarks.cpp eval/reference_file.cpp
  eval/question_set.cpp eval/eval.cpp eval/evaluation.cpp eval/example_file.cpp eval/grid.cpp
  eval/haystack.cpp eval/overlap.cpp eval/perplexity.cpp eval/predictions.cpp eval/stress.cpp eval/tasks.cpp
  options/command_line.cpp options/command_options.cpp options/engine_options.cpp options/infllm_config.cpp
  options/man_page.cpp options/option_values.cpp options/section.cpp options/shell_completion.cpp options/usage.cpp
  options/vllm_options.cpp
  serve/access.cpp serve/address.cpp serve/api.cpp serve/api_error.cpp serve/attachments.cpp serve/body_fields.cpp
  serve/completions.cpp serve/connection.cpp serve/evidence.cpp serve/files.cpp serve/image_url.cpp serve/intake.cpp
  serve/json_body.cpp serve/listener.cpp serve/logprobs.cpp serve/memory_budget.cpp serve/messages.cpp
  serve/metrics.cpp serve/multipart.cpp serve/output_format.cpp serve/paging.cpp serve/percent.cpp serve/pooling.cpp
  serve/reply.cpp serve/request.cpp serve/response_items.cpp serve/response_reply.cpp serve/response_request.cpp
  serve/response_store.cpp serve/responses.cpp serve/routes.cpp serve/serve.cpp serve/served_models.cpp
  serve/server.cpp serve/splitter.cpp serve/tokens.cpp serve/tool_calls.cpp
  uploads/extractor.cpp uploads/reader_process.cpp uploads/upload_store.cpp uploads/uploads.cpp)
target_link_libraries(longreach_tools
  PUBLIC longreach_documents longreach_engine
  PRIVATE Boost::headers cereal::cereal CLI11::CLI11 CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto
    spdlog::spdlog PkgConfig::TOOLS_TEXT)
# The time of a run goes into the engine.
target_compile_options(longreach_tools PRIVATE $<$<CONFIG:Release>:-O1>)
add_subdirectory(web)

add_executable(longreach main.cpp)
target_link_libraries(longreach PRIVATE longreach_tools)
longreach_loads_modules(longreach)
