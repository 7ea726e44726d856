# A user's project, built against an installation.
cmake_minimum_required(VERSION 3.22)
project(Consumer C)

find_package(Gantry 0.1 REQUIRED)
add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE Gantry::gantry)
