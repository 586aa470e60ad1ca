add_library(hooks OBJECT blocks.c c10.c contexts.c driver.c loader.c record.c routes.c
                         virtual_memory.c)
target_link_libraries(hooks PUBLIC processes runs cuda_headers)
# Its assembly names a static function, which link-time optimisation may rename.
set_source_files_properties(loader.c PROPERTIES COMPILE_OPTIONS -fno-lto)
