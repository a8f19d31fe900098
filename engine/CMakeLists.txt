longreach_library(engine
  attention_space.cpp attention_step.cpp context.cpp corpus.cpp engine.cpp fingerprint.cpp forward.cpp
  model.cpp passages.cpp plan.cpp ranking.cpp reach.cpp reader.cpp repair.cpp sampler.cpp selftest.cpp
  sentences.cpp)
target_link_libraries(longreach_engine PUBLIC longreach_memory longreach_models)

# Snowball's stemmers come without a pkg-config file.
find_library(STEMMER_LIBRARY stemmer REQUIRED)
target_link_libraries(longreach_engine PRIVATE ${STEMMER_LIBRARY} PkgConfig::UTF8PROC)
target_sources(longreach_engine PRIVATE concordance.cpp matching.cpp names.cpp peaks.cpp unwrap.cpp words.cpp)
