tickgraph_library(compiler FOLDERS . specialize lower passes LINK tickgraph_program)
