cmake_minimum_required(VERSION 3.25)
project(tiny_net CXX)
enable_testing()

find_package(flowrun 0.1 REQUIRED COMPONENTS torch)
flowrun_add_stage(tiny_net SOURCES tiny_net.cpp LIBRARIES flowrun::torch TESTS)
