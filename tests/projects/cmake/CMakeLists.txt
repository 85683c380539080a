# An ordinary project, which knows nothing of warpnest.
cmake_minimum_required(VERSION 3.24)
project(fill LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)
set(CMAKE_CUDA_ARCHITECTURES 80-real 90-real)

add_library(fill STATIC ../sources/fill.cu ../sources/scale.cu)
set_target_properties(fill PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_RESOLVE_DEVICE_SYMBOLS ON)
add_library(square SHARED ../sources/square.cu)
add_executable(main ../sources/main.cpp)
target_link_libraries(main PRIVATE fill square CUDA::cudart)

enable_testing()
add_test(NAME fits COMMAND main 100)
add_test(NAME overflows COMMAND main 101)
