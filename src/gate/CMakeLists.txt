add_library(gate STATIC gate.c pattern.c suppressions.c)
target_link_libraries(gate PUBLIC base_json)
