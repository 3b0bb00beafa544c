tickgraph_test(api FOLDERS . LINK tickgraph Threads::Threads)
target_sources(test_api PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/heap/heap_counter.cpp)
