add_library(judge STATIC causes.c doubts.c findings.c gather.c history.c judge.c orphans.c out_of_memory.c replay.c
                         stacks.c sweep_runs.c workspaces.c)
target_link_libraries(judge PUBLIC journal_reader)
# Sums of a damaged journal's numbers may overflow, and must then be merely wrong.
target_compile_options(judge PRIVATE -fwrapv)
