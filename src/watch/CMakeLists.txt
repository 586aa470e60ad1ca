add_library(watch STATIC census.c logbook.c nvml.c occupants.c pidfd.c secrets.c suspects.c wandb_params.c watch.c weigh.c)
target_link_libraries(watch PUBLIC journal_reader roster ${CMAKE_DL_LIBS})
