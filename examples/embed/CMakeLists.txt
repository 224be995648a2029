cmake_minimum_required(VERSION 3.20)
project(ask C)

find_package(Sprig 0.1 REQUIRED)
add_executable(ask ask.c)
target_link_libraries(ask PRIVATE Sprig::sprig Sprig::text)
