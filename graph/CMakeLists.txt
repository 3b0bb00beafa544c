find_package(nlohmann_json 3 CONFIG REQUIRED)
tickgraph_library(graph FOLDERS . compositions format generation ops ops/layers ops/math ops/ml ops/movement
                                passes passes/speculation samediff samediff/lowerings
                  LINK tickgraph_memory tickgraph_schemas)
target_link_libraries(tickgraph_graph PRIVATE nlohmann_json::nlohmann_json)
tickgraph_add_subdirectories(regex onnx)
