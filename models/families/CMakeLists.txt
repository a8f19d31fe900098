target_sources(longreach_models PRIVATE
  family.cpp gguf_config.cpp gguf_tensors.cpp preprocessor.cpp registry.cpp rope.cpp vision_family.cpp
  gemma.cpp gpt_oss.cpp granite.cpp granite4.cpp internlm2.cpp llama.cpp mistral.cpp phi3.cpp qwen2.cpp qwen3.cpp
  qwen3_5.cpp smollm3.cpp
  internvl.cpp minicpmv.cpp smolvlm.cpp
  bert.cpp text_model.cpp)
