tickgraph_library(program FOLDERS . kernel LINK tickgraph_graph)
