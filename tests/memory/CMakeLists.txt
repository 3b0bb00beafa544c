tickgraph_test(memory FOLDERS . LINK tickgraph_memory)
