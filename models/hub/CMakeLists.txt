find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

target_sources(longreach_models PRIVATE assets.cpp blob.cpp cache.cpp client.cpp files.cpp gguf_names.cpp http.cpp
  hub_model.cpp settings.cpp)
target_link_libraries(longreach_models PRIVATE CURL::libcurl OpenSSL::Crypto)
