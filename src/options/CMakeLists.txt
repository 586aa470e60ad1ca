add_library(options STATIC options.c sweep.c)
target_link_libraries(options PUBLIC base)
