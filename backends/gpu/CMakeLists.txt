# What the CUDA and OpenCL back ends share. It runs once per compilation, so it is built for size.
tickgraph_library(gpu FOLDERS . LINK tickgraph_program)
target_compile_options(tickgraph_gpu PRIVATE -O1)
