if(TARGET tickgraph_cuda)
  # It holds the core code, which looks for modules beside itself.
  add_executable(time_models time_models.cpp)
  target_link_libraries(time_models PRIVATE tickgraph_runtime)
  target_compile_options(time_models PRIVATE -O1)
  set_target_properties(time_models PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(time_models tickgraph_cuda_module tickgraph_onnx_module)
endif()
