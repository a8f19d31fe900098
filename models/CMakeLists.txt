find_package(nlohmann_json REQUIRED)

longreach_library(models error.cpp input_file.cpp json_file.cpp printable.cpp split.cpp
  decoder/decoder.cpp decoder/shard.cpp decoder/weights.cpp)
target_link_libraries(longreach_models PUBLIC longreach_kernels PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(checkpoint)
add_subdirectory(text)
add_subdirectory(text/jinja)
add_subdirectory(vision)
