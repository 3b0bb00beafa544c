find_package(onnxruntime CONFIG QUIET)
if(NOT onnxruntime_FOUND)
  return()
endif()

add_executable(tickgraph_bench main.cpp peaks.cpp)
target_link_libraries(tickgraph_bench PRIVATE tickgraph onnxruntime::onnxruntime Threads::Threads)
