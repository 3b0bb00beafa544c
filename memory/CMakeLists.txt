tickgraph_library(memory FOLDERS . LINK tickgraph_base)
