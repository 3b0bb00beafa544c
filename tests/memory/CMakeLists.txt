tickgraph_test(memory FOLDERS . LINK tickgraph_memory)
target_sources(test_memory PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/heap/heap_counter.cpp)
