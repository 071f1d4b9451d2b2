# Builds a project for offsim's simulated device:
#
#   cmake -B build --toolchain "$(offsim bindir)/offsim.cmake" -DOFFSIM_BUILD=races
#
# OFFSIM_BUILD is `plain`, `check` or `races`. With -DOFFSIM_OPENACC=ON, C and C++ are built as OpenACC.

set(CMAKE_C_COMPILER "${CMAKE_CURRENT_LIST_DIR}/offsim-cc")
set(CMAKE_CXX_COMPILER "${CMAKE_CURRENT_LIST_DIR}/offsim-c++")
set(CMAKE_Fortran_COMPILER "${CMAKE_CURRENT_LIST_DIR}/offsim-fc")

set(OFFSIM_BUILD "$ENV{OFFSIM_BUILD}" CACHE STRING "How offsim builds: plain, check or races")
option(OFFSIM_OPENACC "Build for OpenACC, which needs GCC" OFF)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES OFFSIM_BUILD OFFSIM_OPENACC)

# These become a part of each compiler's command, since a project may replace CMAKE_C_FLAGS.
string(TOLOWER "${OFFSIM_BUILD}" offsim_build)
if(offsim_build STREQUAL "check")
  set(offsim_flags --check)
elseif(offsim_build STREQUAL "races")
  set(offsim_flags --check=races)
elseif(offsim_build MATCHES "^(plain)?$")
  set(offsim_flags "")
else()
  message(FATAL_ERROR "OFFSIM_BUILD is `${OFFSIM_BUILD}`, but must be `plain`, `check` or `races`")
endif()
if(OFFSIM_OPENACC)
  list(APPEND offsim_flags -fopenacc)
endif()
foreach(offsim_language C CXX Fortran)
  list(APPEND CMAKE_${offsim_language}_COMPILER ${offsim_flags})
endforeach()
