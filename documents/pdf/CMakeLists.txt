pkg_check_modules(POPPLER_CORE REQUIRED IMPORTED_TARGET GLOBAL poppler)
pkg_check_modules(PDF_PNG REQUIRED IMPORTED_TARGET GLOBAL libpng)
target_sources(longreach_documents PRIVATE
  aligned_tables.cpp blocks.cpp collector.cpp columns.cpp hyphens.cpp lines.cpp margins.cpp ocr.cpp pdf.cpp
  recognition.cpp ruled_tables.cpp scan.cpp source.cpp tesseract.cpp watch.cpp)
target_link_libraries(longreach_documents PRIVATE PkgConfig::POPPLER_CORE PkgConfig::PDF_PNG)
