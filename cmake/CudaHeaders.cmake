# Only cuda.h is needed, to type-check the hooks. Nothing links against CUDA.
find_program(GPULEAK_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
get_filename_component(nvcc_folder "${GPULEAK_NVCC}" DIRECTORY)

# NVIDIA's nvidia-cuda-runtime wheel unpacks its headers under nvidia/ on Python's path.
execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import glob, sys; print(*(d for p in sys.path for d in glob.glob(p + '/nvidia/cu*/include')), sep=';')"
    OUTPUT_VARIABLE wheel_folders OUTPUT_STRIP_TRAILING_WHITESPACE)

find_path(GPULEAK_CUDA_INCLUDE cuda.h
          HINTS $ENV{CUDA_HOME}/include $ENV{CUDA_PATH}/include ${nvcc_folder}/../include
                /usr/local/cuda/include ${wheel_folders}
          DOC "The folder that holds cuda.h, from CUDA 12 or later")
if(NOT GPULEAK_CUDA_INCLUDE)
    message(FATAL_ERROR "cuda.h was not found. Install the CUDA toolkit, or run "
                        "`${Python_EXECUTABLE} -m pip install nvidia-cuda-runtime`, or pass "
                        "-DGPULEAK_CUDA_INCLUDE=FOLDER.")
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${GPULEAK_CUDA_INCLUDE})
