pkg_check_modules(LIBARCHIVE REQUIRED IMPORTED_TARGET GLOBAL libarchive)
pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET GLOBAL expat)

target_sources(longreach_documents PRIVATE
  archive.cpp
  blocks.cpp
  docx.cpp
  drawing.cpp
  epub.cpp
  number_format.cpp
  open_document.cpp
  open_text.cpp
  package.cpp
  pptx.cpp
  rtf.cpp
  rtf_table.cpp
  sheet.cpp
  unpacker.cpp
  word_styles.cpp
  xlsx.cpp
  xml.cpp)
target_link_libraries(longreach_documents PRIVATE PkgConfig::LIBARCHIVE PkgConfig::EXPAT)
