find_package(re2 CONFIG REQUIRED)

tickgraph_module(regex SOURCES module.cpp LINK tickgraph_base re2::re2)
