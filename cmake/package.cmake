# What `cmake --install` installs, and the Debian package of that.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

get_property(modules GLOBAL PROPERTY LONGREACH_MODULES)
set(module_folder ${CMAKE_INSTALL_LIBDIR}/longreach)
file(RELATIVE_PATH modules_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/longreach)
set_target_properties(longreach PROPERTIES INSTALL_RPATH $ORIGIN/${modules_from_program})
set_target_properties(longreach_shared PROPERTIES INSTALL_RPATH $ORIGIN/longreach)
install(TARGETS longreach)
install(TARGETS ${modules} LIBRARY DESTINATION ${module_folder})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/longreach)
install(TARGETS longreach_shared EXPORT longreach
  FILE_SET HEADERS DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/longreach
  FILE_SET parts DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/longreach)
install(TARGETS longreach_documents_shared EXPORT longreach
  FILE_SET HEADERS DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/longreach)
install(EXPORT longreach NAMESPACE longreach:: FILE longreach-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(longreach-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/longreach-config-version.cmake DESTINATION ${package_folder})

# longreach_describe(FILE FOLDER ARGUMENTS...) installs what the program prints of itself.
function(longreach_describe file folder)
  set(path ${PROJECT_BINARY_DIR}/share/${file})
  add_custom_command(OUTPUT ${path} COMMAND longreach ${ARGN} > ${path} DEPENDS longreach VERBATIM)
  add_custom_target(describe_${file} ALL DEPENDS ${path})
  install(FILES ${path} DESTINATION ${folder})
endfunction()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
longreach_describe(longreach.1 ${CMAKE_INSTALL_MANDIR}/man1 --man-page)
longreach_describe(longreach ${CMAKE_INSTALL_DATADIR}/bash-completion/completions --completion bash)
longreach_describe(longreach.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d --completion fish)
set(LONGREACH_ZSH_FOLDER ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions CACHE STRING "Where zsh looks for completions")
longreach_describe(_longreach ${LONGREACH_ZSH_FOLDER} --completion zsh)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC)
longreach_install_notices(${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs examples TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The longreach project")
set(CPACK_PACKAGE_DESCRIPTION
  "It answers questions on long documents and images with an ordinary Hugging Face
model, on the CPU or on NVIDIA GPUs, and serves OpenAI's API. This package has
the program, the library and its headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, poppler-data")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "tesseract-ocr, tesseract-ocr-chi-sim")
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
set(CPACK_LONGREACH_BINARIES ${PROJECT_BINARY_DIR}/longreach ${PROJECT_BINARY_DIR}/liblongreach.so)
set(CPACK_LONGREACH_MODULES ${modules})
list(TRANSFORM CPACK_LONGREACH_MODULES REPLACE ".+" "${PROJECT_BINARY_DIR}/lib\\0.so")
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
