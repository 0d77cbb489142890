# cmake -B build [-DCMAKE_PREFIX_PATH=PREFIX] && cmake --build build && build/softmax
cmake_minimum_required(VERSION 3.13)
project(softmax C)

find_package(ptxrt 0.1 REQUIRED)

add_executable(softmax softmax.c)
target_link_libraries(softmax PRIVATE ptxrt::ptxrt)
