add_library(runs STATIC announce.c devices.c runs.c searches.c snapshot.c state.c)
target_link_libraries(runs PUBLIC journal_writer stack)
