# Snowball's stemmers come without a pkg-config file.
find_library(STEMMER_LIBRARY stemmer REQUIRED)
find_package(cereal REQUIRED)

longreach_library(engine
  context.cpp corpus.cpp engine.cpp fingerprint.cpp forecast.cpp model.cpp reader.cpp roofline.cpp selftest.cpp
  store.cpp
  answer/answerer.cpp answer/generation.cpp answer/loop_detector.cpp answer/rereading.cpp answer/sampler.cpp
  answer/thesaurus.cpp
  attention/reach.cpp attention/space.cpp attention/step.cpp
  chat/conversation.cpp chat/inquiry.cpp chat/recorder.cpp chat/runner.cpp
  plan/device_choice.cpp plan/device_memory.cpp plan/job.cpp plan/plan.cpp plan/refusal.cpp plan/traffic.cpp
  ranks/cluster.cpp ranks/node.cpp ranks/rank.cpp ranks/shared_sequence.cpp ranks/team.cpp ranks/wire.cpp
  prompt/encode.cpp prompt/frame.cpp prompt/message.cpp prompt/passage_text.cpp prompt/step.cpp prompt/transcript.cpp
  search/chains.cpp search/concordance.cpp search/edges.cpp search/heat_profile.cpp search/matching.cpp search/names.cpp
  search/passages.cpp search/peaks.cpp search/pictures.cpp search/quotes.cpp search/ranking.cpp search/senses.cpp
  search/sentences.cpp search/support.cpp search/unwrap.cpp search/words.cpp
  serve/abridgement.cpp serve/attachments.cpp serve/attribution.cpp serve/capacity.cpp serve/choice.cpp
  serve/continuation.cpp serve/job.cpp serve/outline.cpp serve/scheduler.cpp
  serve/service.cpp serve/stop_strings.cpp serve/task.cpp
  survey/items.cpp survey/listing.cpp survey/notes.cpp survey/sections.cpp survey/survey.cpp
  survey/wording.cpp
  vision/album.cpp vision/eye.cpp vision/gallery.cpp vision/impression.cpp vision/marks.cpp
  vision/picker.cpp)
target_link_libraries(longreach_engine
  PUBLIC longreach_memory longreach_models
  PRIVATE cereal::cereal ${STEMMER_LIBRARY} PkgConfig::UTF8PROC)

# What other programs link, as longreach::longreach. It has the libraries above this one within it.
add_library(longreach_shared SHARED version.cpp)
add_library(longreach::longreach ALIAS longreach_shared)
target_link_libraries(longreach_shared PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,longreach_engine>")
target_link_options(longreach_shared PRIVATE LINKER:--no-undefined)
target_compile_features(longreach_shared PUBLIC cxx_std_20)
set_target_properties(longreach_shared PROPERTIES
  OUTPUT_NAME longreach EXPORT_NAME longreach
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
longreach_loads_modules(longreach_shared)

# The public headers, and the few of other folders that they include.
set(headers cluster context conversation engine error forecast image model observer options reader selftest service
  shares store survey ../kernels/error ../memory/error ../models/error ../models/text/chat_template
  ../models/text/segment ../models/vision/image_file ../models/vision/pixels ../storage/error ../storage/file_system
  ../storage/folder ../storage/input ../storage/store)
list(TRANSFORM headers APPEND .h)
target_sources(longreach_shared INTERFACE
  FILE_SET HEADERS BASE_DIRS include FILES include/longreach.h
  FILE_SET parts TYPE HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR} FILES ${headers})
