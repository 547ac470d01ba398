# Configuration for generating interfaces against the ROS wheels. It does not affect a build with a sourced ROS.
if(SKBUILD)
  # Under pip, ROS is installed in the build environment, which is not sys.prefix.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "import ament_package, pathlib; print(pathlib.Path(ament_package.__file__).parents[4])"
    OUTPUT_VARIABLE ros_prefix OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(PREPEND CMAKE_PREFIX_PATH "${ros_prefix}")
  set(ENV{AMENT_PREFIX_PATH} "${ros_prefix}")
  set(Python3_EXECUTABLE "${Python_EXECUTABLE}")
  set(PYTHON_INSTALL_DIR "${SKBUILD_PLATLIB_DIR}" CACHE INTERNAL "")
  set(BUILD_TESTING OFF CACHE BOOL "")
endif()

# The ROS wheels export include directories that they do not contain. Call this after find_package.
macro(clear_missing_include_directories)
  get_directory_property(imported_targets IMPORTED_TARGETS)
  list(FILTER imported_targets INCLUDE REGEX "__rosidl_generator_py$")
  set_target_properties(${imported_targets} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
endmacro()
