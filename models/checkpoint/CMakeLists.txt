find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

target_sources(longreach_models PRIVATE
  config.cpp config_keys.cpp family.cpp quantization.cpp rope.cpp
  internlm2.cpp llama.cpp mistral.cpp qwen2.cpp qwen3.cpp
  internvl.cpp minicpmv.cpp preprocessor.cpp smolvlm.cpp vision_family.cpp
  files.cpp packed_matrix.cpp safetensors.cpp
  blob.cpp http.cpp hub_cache.cpp hub_client.cpp hub_model.cpp hub_settings.cpp)
target_link_libraries(longreach_models PRIVATE CURL::libcurl OpenSSL::Crypto)
