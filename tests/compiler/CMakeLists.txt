tickgraph_test(compiler FOLDERS . LINK tickgraph_test_harness)
add_dependencies(test_compiler tickgraph_onnx_module)
