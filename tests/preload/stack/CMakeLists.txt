foreach(name c10_cuda torch_cuda)
    add_library(${name} MODULE c10_cuda.c)
    target_link_libraries(${name} PRIVATE cuda_headers stand_in_cuda)
endforeach()
