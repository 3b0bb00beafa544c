tickgraph_library(graph FOLDERS . ops passes samediff LINK tickgraph_memory tickgraph_schemas)
tickgraph_add_subdirectories(onnx)
