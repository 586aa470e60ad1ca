foreach(route LINKED DLSYM LOOKUP PER_THREAD)
    string(TOLOWER families_${route} name)
    add_executable(${name} families.c)
    target_compile_definitions(${name} PRIVATE ROUTE_${route})
    target_compile_options(${name} PRIVATE -g)
    target_link_libraries(${name} PRIVATE cuda_headers ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(families_linked PRIVATE stand_in_cuda)

add_library(stub_driver MODULE stub_driver.c)

add_library(stand_in_allocator MODULE allocator.c)
target_link_libraries(stand_in_allocator PRIVATE cuda_headers stand_in_cuda)
set_target_properties(stand_in_allocator PROPERTIES OUTPUT_NAME c10_cuda)

add_library(native_programs SHARED native_programs.c)
target_link_libraries(native_programs PRIVATE stand_in_cuda)
set_target_properties(native_programs PROPERTIES C_VISIBILITY_PRESET default)
