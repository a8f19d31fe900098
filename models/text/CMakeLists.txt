# 10.40 is the first to know \p{White_Space}.
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

target_sources(longreach_models PRIVATE
  added_tokens.cpp
  bpe.cpp
  bpe_tables.cpp
  encoder_normalizers.cpp
  encoder_tokenizer.cpp
  gguf_splits.cpp
  gguf_vocabulary.cpp
  json_cursor.cpp
  merges_file.cpp
  normalizer.cpp
  piece_table.cpp
  pre_tokenizer.cpp
  sentencepiece_file.cpp
  subwords.cpp
  text_stream.cpp
  tokenizer.cpp
  tokenizer_config.cpp
  tokenizer_file.cpp
  vocabulary.cpp)
target_link_libraries(longreach_models PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC)
