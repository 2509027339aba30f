cmake_minimum_required(VERSION 3.25)
project(pixel_noise CXX)
enable_testing()

find_package(flowrun 0.1 REQUIRED)
flowrun_add_stage(pixel_noise SOURCES pixel_noise.cpp TESTS test.cpp)
