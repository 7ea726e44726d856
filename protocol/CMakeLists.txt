pkg_search_module(msgpack REQUIRED IMPORTED_TARGET GLOBAL msgpack-c msgpack)

add_library(protocol STATIC dtype.c error.c)
target_link_libraries(protocol PUBLIC PkgConfig::msgpack m PRIVATE strict)
