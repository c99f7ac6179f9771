# Stands in for Kiln's own project when a wheel is built, and installs from the build in KILN_BUILD.
cmake_minimum_required(VERSION 4.4)
project(Prebuilt LANGUAGES NONE)

add_custom_target(kiln_wheel)
install(SCRIPT $ENV{KILN_BUILD}/cmake_install.cmake ALL_COMPONENTS)
