cmake_minimum_required(VERSION 3.18)
project(checksum C)

find_package(ZLIB REQUIRED)
add_library(checksum SHARED checksum.c)
target_link_libraries(checksum PRIVATE ZLIB::ZLIB)
install(TARGETS checksum RUNTIME DESTINATION . LIBRARY DESTINATION .)
