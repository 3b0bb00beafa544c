find_package(nlohmann_json CONFIG REQUIRED)

tickgraph_test(runtime FOLDERS . LINK tickgraph_test_harness nlohmann_json::nlohmann_json)
add_dependencies(test_runtime tickgraph_onnx_module)
# It takes longest, so it starts first.
set_tests_properties(runtime PROPERTIES COST 1000)
