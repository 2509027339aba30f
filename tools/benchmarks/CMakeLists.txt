add_executable(plain_decode plain_decode.cpp)
target_link_libraries(plain_decode PRIVATE flowrun_read JPEG::JPEG)
