add_library(base STATIC environment.c identity.c process.c size.c text.c warn.c)
target_include_directories(base PUBLIC ..)

# Helpers over cJSON, for the command alone: the preload must not link it.
add_library(base_json STATIC index_map.c json.c memory.c)
target_link_libraries(base_json PUBLIC base PkgConfig::CJSON)
