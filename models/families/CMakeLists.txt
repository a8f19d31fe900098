target_sources(longreach_models PRIVATE
  family.cpp preprocessor.cpp registry.cpp rope.cpp vision_family.cpp
  granite.cpp granite4.cpp internlm2.cpp llama.cpp mistral.cpp qwen2.cpp qwen3.cpp smollm3.cpp
  internvl.cpp minicpmv.cpp smolvlm.cpp
  bert.cpp text_model.cpp)
