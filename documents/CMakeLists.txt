pkg_check_modules(DOCUMENTS_TEXT REQUIRED IMPORTED_TARGET icu-i18n icu-uc libutf8proc)
# libcsv comes without a pkg-config file.
find_library(CSV_LIBRARY csv REQUIRED)

longreach_library(documents
  child.cpp file.cpp file_format.cpp header_rows.cpp notation.cpp read.cpp strings.cpp unicode.cpp writer.cpp
  text/charset.cpp text/csv.cpp text/encoding.cpp)
target_link_libraries(longreach_documents PRIVATE PkgConfig::DOCUMENTS_TEXT ${CSV_LIBRARY})
add_subdirectory(office)
add_subdirectory(pdf)
add_subdirectory(web)

# What other programs link, as longreach::documents. It needs nothing of the engine but a header.
add_library(longreach_documents_shared SHARED unicode.h)
add_library(longreach::documents ALIAS longreach_documents_shared)
target_link_libraries(longreach_documents_shared
  PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,longreach_documents>" INTERFACE longreach_shared)
target_link_options(longreach_documents_shared PRIVATE LINKER:--no-undefined)
set_target_properties(longreach_documents_shared PROPERTIES
  OUTPUT_NAME longreach_documents EXPORT_NAME documents LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_sources(longreach_documents_shared INTERFACE FILE_SET HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR} FILES read.h)
