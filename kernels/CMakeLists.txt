longreach_library(kernels buffer.cpp)
