# Only Highway's headers are used: routines.cpp picks the target, so libhwy is not needed at run time.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

tickgraph_library(cpu FOLDERS . simd LINK tickgraph_compile Threads::Threads)
target_include_directories(tickgraph_cpu SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
target_compile_definitions(tickgraph_cpu PRIVATE HWY_HEADER_ONLY)
