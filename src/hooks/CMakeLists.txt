add_library(hooks OBJECT blocks.c c10.c contexts.c driver.c loader.c record.c routes.c
                         virtual_memory.c)
target_link_libraries(hooks PUBLIC runs cuda_headers)
