find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)

tickgraph_library(onnx FOLDERS . lowerings lowerings/contrib lowerings/ml lowerings/standard
                  LINK tickgraph_graph)
tickgraph_sources(proto_sources proto)
# libonnx has its own copy of the messages, and protobuf aborts a process that registers them twice. So the module must take
# them from the same library as a host that uses onnx itself.
tickgraph_module(onnx SOURCES ${proto_sources} LINK tickgraph_onnx ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
add_dependencies(tickgraph_onnx_module tickgraph_regex_module)

# An import spends its time in protobuf and the allocator, so this code is built for a quick build.
target_compile_options(tickgraph_onnx PRIVATE -O1)
target_compile_options(tickgraph_onnx_module PRIVATE -O1)
