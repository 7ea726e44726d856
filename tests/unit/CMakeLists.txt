add_subdirectory(client)
add_subdirectory(model)
add_subdirectory(reduce)
