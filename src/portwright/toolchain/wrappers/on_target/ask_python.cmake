# In a cross build, FindPython names modules for no Python unless this policy lets it ask the
# interpreter, which describes itself as the target's. It is read after project(), since a policy
# that a toolchain file sets ends with that file.
if(POLICY CMP0190)
  cmake_policy(SET CMP0190 NEW)
  set(CMAKE_POLICY_DEFAULT_CMP0190 NEW)
endif()
