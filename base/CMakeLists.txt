tickgraph_library(base FOLDERS . LINK Threads::Threads ${CMAKE_DL_LIBS})
