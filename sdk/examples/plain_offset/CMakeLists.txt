cmake_minimum_required(VERSION 3.25)
project(plain_offset C)
enable_testing()

find_package(flowrun 0.1 REQUIRED)
flowrun_add_stage(plain_offset SOURCES plain_offset.c TESTS)
