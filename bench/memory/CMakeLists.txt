add_executable(allocator_bench allocator_bench.cpp)
target_link_libraries(allocator_bench PRIVATE tickgraph_memory Threads::Threads)

if(TARGET tickgraph_cuda)
  # It holds the core code, which looks for modules beside itself.
  add_executable(gpu_memory gpu_memory.cpp)
  target_link_libraries(gpu_memory PRIVATE tickgraph_runtime CUDA::cudart_static)
  set_target_properties(gpu_memory PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(gpu_memory tickgraph_cuda_module)
endif()
