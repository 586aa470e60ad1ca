# Only cuda.h is needed, to type-check the hooks. Nothing links against CUDA.
if(NOT GPULEAK_CUDA_INCLUDE)
    execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/find_cuda_header.py
                    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE)
    set(GPULEAK_CUDA_INCLUDE "${folder}"
        CACHE PATH "The folder that holds cuda.h, from CUDA 12 or later" FORCE)
endif()
if(NOT EXISTS "${GPULEAK_CUDA_INCLUDE}/cuda.h")
    message(FATAL_ERROR "cuda.h, from CUDA 12 or later, was not found. Install the CUDA toolkit, "
                        "or run `${Python_EXECUTABLE} -m pip install nvidia-cuda-runtime`, or pass "
                        "-DGPULEAK_CUDA_INCLUDE=FOLDER.")
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${GPULEAK_CUDA_INCLUDE})
