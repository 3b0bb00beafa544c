# What back ends are written against, and the generator that the GPU ones share.
tickgraph_library(compile FOLDERS compile compile/guesses kernel LINK tickgraph_graph)
tickgraph_add_subdirectories(cpu gpu cuda opencl)

tickgraph_library(runtime FOLDERS . LINK tickgraph_compile $<TARGET_NAME_IF_EXISTS:tickgraph_cpu>)
tickgraph_add_subdirectories(profile api)
