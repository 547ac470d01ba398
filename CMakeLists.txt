cmake_minimum_required(VERSION 3.20)
project(nav_rl_ros)

include(cmake/ros_wheels.cmake)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(action_msgs REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)
clear_missing_include_directories()

file(GLOB interfaces RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" msg/*.msg srv/*.srv action/*.action)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces}
  DEPENDENCIES action_msgs geometry_msgs sensor_msgs std_msgs)

# ament_python_install_package would conflict with the generated package of the same name.
# nav_rl_ros/__init__.py stays empty, because rosidl installs an empty one over it.
if(NOT SKBUILD)
  install(DIRECTORY nav_rl_ros sim_bridge DESTINATION "${PYTHON_INSTALL_DIR}"
    PATTERN __pycache__ EXCLUDE PATTERN nav_rl_ros/__init__.py EXCLUDE)
  install(PROGRAMS scripts/nav-rl DESTINATION bin)
endif()

foreach(executable sim_bridge policy trainer base_driver surveyor)
  install(PROGRAMS scripts/nav-rl DESTINATION lib/${PROJECT_NAME} RENAME ${executable})
endforeach()
install(DIRECTORY launch config models DESTINATION share/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE PATTERN tensorboard EXCLUDE)

# These tests cover the build and the installation. `make test` runs the whole suite.
if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  ament_add_pytest_test(launch test/test_launch.py TIMEOUT 600)
  ament_add_pytest_test(base_driver test/nodes/test_base_driver.py TIMEOUT 600)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
