# Snowball's stemmers come without a pkg-config file.
find_library(STEMMER_LIBRARY stemmer REQUIRED)
find_package(cereal REQUIRED)

longreach_library(engine
  answerer.cpp attention_space.cpp attention_step.cpp context.cpp corpus.cpp engine.cpp fingerprint.cpp forecast.cpp
  generation.cpp model.cpp reach.cpp reader.cpp roofline.cpp sampler.cpp selftest.cpp thesaurus.cpp
  chat/conversation.cpp chat/inquiry.cpp chat/runner.cpp
  plan/device_choice.cpp plan/device_memory.cpp plan/job.cpp plan/plan.cpp plan/refusal.cpp plan/traffic.cpp
  ranks/cluster.cpp ranks/node.cpp ranks/rank.cpp ranks/shared_sequence.cpp ranks/team.cpp ranks/wire.cpp
  prompt/encode.cpp prompt/frame.cpp prompt/message.cpp prompt/passage_text.cpp prompt/step.cpp prompt/transcript.cpp
  search/chains.cpp search/concordance.cpp search/edges.cpp search/heat_profile.cpp search/matching.cpp search/names.cpp
  search/passages.cpp search/peaks.cpp search/pictures.cpp search/quotes.cpp search/ranking.cpp search/senses.cpp
  search/sentences.cpp search/support.cpp search/unwrap.cpp search/words.cpp
  serve/abridgement.cpp serve/attachments.cpp serve/attribution.cpp serve/capacity.cpp serve/choice.cpp serve/job.cpp
  serve/outline.cpp serve/scheduler.cpp serve/service.cpp serve/stop_strings.cpp serve/task.cpp
  survey/items.cpp survey/listing.cpp survey/notes.cpp survey/sections.cpp survey/survey.cpp
  survey/wording.cpp
  vision/album.cpp vision/eye.cpp vision/gallery.cpp vision/impression.cpp vision/marks.cpp
  vision/picker.cpp)
target_link_libraries(longreach_engine
  PUBLIC longreach_memory longreach_models
  PRIVATE cereal::cereal ${STEMMER_LIBRARY} PkgConfig::UTF8PROC)
