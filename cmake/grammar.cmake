# XGrammar, which matches tokens against a grammar. No distribution has it, so it is fetched. A build without a
# network takes the unpacked archive from -DFETCHCONTENT_SOURCE_DIR_XGRAMMAR=FOLDER.
include(FetchContent)

# cpp/support has no CMakeLists.txt, so its own build, which is for Python, is not added.
FetchContent_Declare(xgrammar
  URL https://files.pythonhosted.org/packages/3a/2f/5bf8e8fa6619cff534932f79b0abc81a417d354bc5093252c1a6081d0a93/xgrammar-0.2.9.tar.gz
  URL_HASH SHA256=87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90
  DOWNLOAD_EXTRACT_TIMESTAMP OFF
  SOURCE_SUBDIR cpp/support)
FetchContent_MakeAvailable(xgrammar)

# It is given EBNF alone, so its converters from other notations, a third of its code, are left out.
# engine/grammar/xgrammar_hooks.cpp has what stands in for those, and for its log.
set(sources compiled_grammar earley_parser fsm fsm_builder grammar grammar_builder grammar_compiler grammar_functor
  grammar_matcher grammar_parser grammar_printer regex_converter suffix_automata testing tokenizer_info
  support/recursion_guard)
list(TRANSFORM sources REPLACE ".+" "${xgrammar_SOURCE_DIR}/cpp/\\0.cc")
set(hooks ${PROJECT_SOURCE_DIR}/engine/grammar/xgrammar_hooks.cpp)
add_library(longreach_xgrammar STATIC ${sources} ${hooks})
set_source_files_properties(${hooks} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(longreach_xgrammar SYSTEM PUBLIC ${xgrammar_SOURCE_DIR}/include ${xgrammar_SOURCE_DIR}/cpp
  ${xgrammar_SOURCE_DIR}/3rdparty/dlpack/include ${xgrammar_SOURCE_DIR}/3rdparty/picojson)
target_compile_definitions(longreach_xgrammar PUBLIC XGRAMMAR_LOG_CUSTOMIZE=1)
# Without the folder in __FILE__, ccache serves every build folder.
target_compile_options(longreach_xgrammar PRIVATE -w -fmacro-prefix-map=${xgrammar_SOURCE_DIR}=xgrammar)
set_target_properties(longreach_xgrammar PROPERTIES
  CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON EXPORT_COMPILE_COMMANDS OFF
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
