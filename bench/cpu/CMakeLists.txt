find_package(onnxruntime CONFIG QUIET)
find_package(dnnl CONFIG QUIET)
if(NOT onnxruntime_FOUND OR NOT dnnl_FOUND)
  return()
endif()

add_library(tickgraph_race STATIC race.cpp)
target_link_libraries(tickgraph_race PUBLIC tickgraph Threads::Threads)

add_executable(tickgraph_bench_onednn onednn.cpp)
target_link_libraries(tickgraph_bench_onednn PRIVATE tickgraph_race DNNL::dnnl)

add_executable(tickgraph_bench main.cpp peaks.cpp)
target_link_libraries(tickgraph_bench PRIVATE tickgraph_race onnxruntime::onnxruntime)
add_dependencies(tickgraph_bench tickgraph_bench_onednn)
