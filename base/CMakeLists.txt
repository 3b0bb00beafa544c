tickgraph_library(base FOLDERS . os LINK Threads::Threads ${CMAKE_DL_LIBS})
