cmake_minimum_required(VERSION 3.25)
project(color_cast CXX)
enable_testing()

find_package(flowrun 0.1 REQUIRED)
flowrun_add_stage(color_cast SOURCES color_cast.cpp TESTS test.cpp)
