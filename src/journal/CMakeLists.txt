add_library(roster STATIC append.c roster.c)
target_link_libraries(roster PUBLIC options)

add_library(journal_writer STATIC presence.c writer.c)
target_link_libraries(journal_writer PUBLIC roster support)

add_library(journal_reader STATIC folder.c members.c reader.c)
target_link_libraries(journal_reader PUBLIC base_json options)
