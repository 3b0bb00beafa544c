tickgraph_add_subdirectories(cpu embedding gpu memory profile)
