tickgraph_library(graph FOLDERS . format ops passes samediff samediff/lowerings
                  LINK tickgraph_memory tickgraph_schemas)
tickgraph_add_subdirectories(onnx)
