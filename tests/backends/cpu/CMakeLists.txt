tickgraph_test(cpu FOLDERS . LINK tickgraph_test_harness)
