add_library(stand_in_cuda SHARED cuda.c lookup.c objects.c)
target_link_libraries(stand_in_cuda PUBLIC cuda_headers PRIVATE pthread)
# As in the real driver, cuGetProcAddress gives its own functions, never an interposer's.
target_link_options(stand_in_cuda PRIVATE LINKER:-Bsymbolic)
set_target_properties(stand_in_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                               C_VISIBILITY_PRESET default)

add_library(stand_in_nvml SHARED nvml.c)
target_link_libraries(stand_in_nvml PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(stand_in_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                                               C_VISIBILITY_PRESET default)

add_library(stand_in_runtime SHARED runtime.c)
target_link_libraries(stand_in_runtime PRIVATE stand_in_cuda)
set_target_properties(stand_in_runtime PROPERTIES OUTPUT_NAME cudart_stand_in
                                                  C_VISIBILITY_PRESET default)
