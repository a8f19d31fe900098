target_sources(longreach_tools PRIVATE page.cpp)
