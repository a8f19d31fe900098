find_package(nlohmann_json REQUIRED)

longreach_library(models error.cpp input_file.cpp json_file.cpp printable.cpp utf8.cpp
  checkpoint/coded_tensor.cpp checkpoint/config_keys.cpp checkpoint/fp8_tensor.cpp
  checkpoint/gguf.cpp checkpoint/quantization.cpp checkpoint/safetensors.cpp
  layers/attention.cpp layers/delta_net.cpp layers/layer.cpp layers/linear.cpp layers/loader.cpp layers/mlp.cpp
  layers/moe.cpp layers/parallel.cpp layers/slice_reader.cpp layers/tensor_list.cpp
  encoder/patches.cpp encoder/text_encoder.cpp encoder/tower.cpp encoder/tower_weights.cpp
  decoder/config.cpp decoder/decoder.cpp decoder/layer.cpp decoder/weights.cpp)
target_link_libraries(longreach_models PUBLIC longreach_kernels PRIVATE nlohmann_json::nlohmann_json)

# Its plain loops take much of the time to load a GGUF file.
set_source_files_properties(checkpoint/coded_tensor.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

add_subdirectory(families)
add_subdirectory(hub)
add_subdirectory(text)
add_subdirectory(text/jinja)
add_subdirectory(vision)
