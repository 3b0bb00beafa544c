# A project of its own: cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE_TICKGRAPH_IS_INSTALLED
cmake_minimum_required(VERSION 3.16)
project(silero_stream CXX)

find_package(tickgraph 0.1 REQUIRED)
add_executable(silero_stream silero_stream.cpp)
target_link_libraries(silero_stream PRIVATE tickgraph::tickgraph)
