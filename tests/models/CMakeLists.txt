add_subdirectory(checkpoint)
add_subdirectory(text)
add_subdirectory(text/jinja)
add_subdirectory(vision)
