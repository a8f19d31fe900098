pkg_check_modules(IMAGE_CODECS REQUIRED IMPORTED_TARGET libjpeg libpng libwebp libwebpdemux)

target_sources(longreach_models PRIVATE
  image_file.cpp jpeg.cpp orientation.cpp png.cpp webp.cpp
  resize.cpp tiling.cpp)
target_link_libraries(longreach_models PRIVATE PkgConfig::IMAGE_CODECS)
set_source_files_properties(resize.cpp TARGET_DIRECTORY longreach_models PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
