if(TARGET tickgraph_cuda)
  tickgraph_test(cuda FOLDERS . LINK tickgraph_test_harness tickgraph_cuda)
  add_dependencies(test_cuda tickgraph_cuda_module tickgraph_onnx_module)
endif()
