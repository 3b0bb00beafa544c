tickgraph_test(base FOLDERS . LINK tickgraph_base)
