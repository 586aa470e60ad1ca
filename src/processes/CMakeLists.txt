add_library(processes STATIC holdings.c marks.c wandb_run.c)
target_link_libraries(processes PUBLIC runs)
