add_library(ledger STATIC intern.c ledger.c sites.c table.c tally.c threads.c)
target_link_libraries(ledger PUBLIC support)
