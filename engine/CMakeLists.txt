# Snowball's stemmers come without a pkg-config file.
find_library(STEMMER_LIBRARY stemmer REQUIRED)
find_package(cereal REQUIRED)
find_package(nlohmann_json REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/grammar.cmake)

# Each folder may use only those before it.
longreach_library(engine
  attention/batch.cpp attention/open_pages.cpp
  attention/reach.cpp attention/residency.cpp attention/space.cpp attention/step.cpp
  attention/step_probe.cpp attention/step_select.cpp
  multimodal/encoder_cache.cpp multimodal/image_registry.cpp
  prompt/answer_form.cpp prompt/chat_format.cpp prompt/encoders.cpp prompt/intent.cpp prompt/intent_examples.cpp
  prompt/message.cpp prompt/model.cpp prompt/placeholders.cpp prompt/prompt.cpp
  prompt/query.cpp prompt/rendered.cpp prompt/sentences.cpp prompt/steps.cpp prompt/transcript.cpp prompt/words.cpp
  grammar/automaton.cpp grammar/ebnf.cpp grammar/formats.cpp grammar/grammar.cpp grammar/instruction.cpp
  grammar/matcher.cpp grammar/number.cpp grammar/pattern.cpp grammar/schema.cpp grammar/turn.cpp grammar/value.cpp
  plan/device_choice.cpp plan/device_memory.cpp plan/forecast.cpp plan/plan.cpp
  plan/refusal.cpp
  executor/cluster.cpp executor/context.cpp executor/engine.cpp executor/executor.cpp executor/kept_weights.cpp
  executor/logits.cpp executor/runtime.cpp executor/sequence_state.cpp executor/wire.cpp executor/worker.cpp executor/worker_group.cpp
  executor/worker_state.cpp executor/recent_pages.cpp
  executor/draft_engine.cpp
  retrieval/attention_search.cpp
  retrieval/chunks.cpp retrieval/hybrid_search.cpp retrieval/image_index.cpp retrieval/image_retriever.cpp
  retrieval/key_sentences.cpp retrieval/passages.cpp retrieval/ranking.cpp retrieval/retrieval_heads.cpp
  retrieval/retriever.cpp retrieval/support.cpp
  retrieval/text_index.cpp
  mapreduce/counting.cpp mapreduce/listing.cpp mapreduce/sections.cpp
  scheduler/channel_parser.cpp scheduler/engine_request.cpp scheduler/generation.cpp scheduler/loop_detector.cpp
  scheduler/request_state.cpp scheduler/sampler.cpp scheduler/scheduler.cpp scheduler/speculation.cpp
  scheduler/model_drafter.cpp
  api/agreement.cpp api/attachments.cpp api/benchmark.cpp api/encoder_jobs.cpp api/conversation.cpp api/generate.cpp
  api/growing_engine.cpp api/input_processor.cpp api/map_reduce.cpp api/mode.cpp api/reader.cpp api/recorder.cpp
  api/selftest.cpp api/service.cpp api/survey_thread.cpp)
target_link_libraries(longreach_engine
  PUBLIC longreach_memory longreach_models
  PRIVATE cereal::cereal longreach_xgrammar nlohmann_json::nlohmann_json ${STEMMER_LIBRARY} PkgConfig::UTF8PROC)

# What other programs link, as longreach::longreach. It has the libraries above this one within it.
add_library(longreach_shared SHARED api/version.cpp)
add_library(longreach::longreach ALIAS longreach_shared)
target_link_libraries(longreach_shared PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,longreach_engine>")
target_link_options(longreach_shared PRIVATE LINKER:--no-undefined)
target_compile_features(longreach_shared PUBLIC cxx_std_20)
set_target_properties(longreach_shared PROPERTIES
  OUTPUT_NAME longreach EXPORT_NAME longreach
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
longreach_loads_modules(longreach_shared)

# The public headers, and the few of other folders that they include.
set(headers agreement benchmark cluster context conversation document engine error forecast grammar image log_softmax model
  observer options reader request runtime selftest service shares store survey text ../kernels/error ../memory/error
  ../models/error ../models/text/chat_template ../models/text/segment ../models/vision/image_file
  ../models/vision/pixels ../storage/error ../storage/file_system ../storage/folder ../storage/input
  ../storage/locations ../storage/records ../storage/store)
list(TRANSFORM headers APPEND .h)
target_sources(longreach_shared INTERFACE
  FILE_SET HEADERS BASE_DIRS include FILES include/longreach.h
  FILE_SET parts TYPE HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR} FILES ${headers})
