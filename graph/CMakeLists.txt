tickgraph_library(graph FOLDERS . compositions format ops ops/layers ops/math ops/ml ops/movement
                                passes passes/speculation samediff samediff/lowerings
                  LINK tickgraph_memory tickgraph_schemas)
tickgraph_add_subdirectories(regex onnx)
