# The build is native as far as CMake can tell, so this only names the rules to apply later.
set(CMAKE_USER_MAKE_RULES_OVERRIDE "${CMAKE_CURRENT_LIST_DIR}/rules.cmake")
# Visual Studio builds Release when asked with --config; Ninja would not optimise at all.
set(CMAKE_BUILD_TYPE_INIT Release)
