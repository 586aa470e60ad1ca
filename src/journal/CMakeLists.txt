add_library(journal_writer STATIC writer.c)
target_link_libraries(journal_writer PUBLIC support)

add_library(journal_reader STATIC folder.c reader.c)
target_link_libraries(journal_reader PUBLIC base_json options)
