cmake_minimum_required(VERSION 3.25)
project(tree_files CXX)
enable_testing()

find_package(flowrun 0.1 REQUIRED)
flowrun_add_stage(tree_files SOURCES tree_files.cpp TESTS test.cpp)
