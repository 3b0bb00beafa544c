tickgraph_library(memory FOLDERS . allocator planning LINK tickgraph_base)
