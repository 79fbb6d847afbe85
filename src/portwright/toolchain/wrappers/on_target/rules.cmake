# Python code on Windows loads NAME.dll, as MSVC names it, not MinGW's libNAME.dll.
set(CMAKE_SHARED_LIBRARY_PREFIX "")
set(CMAKE_SHARED_MODULE_PREFIX "")
