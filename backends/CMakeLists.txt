tickgraph_add_subdirectories(cpu gpu cuda opencl)

# The CPU back end is linked in. The others are modules, which the registry loads on first use.
tickgraph_library(backends FOLDERS . LINK tickgraph_cpu)
