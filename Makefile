# make setup CUDA=1     a CUDA build of torch
# make setup THOR=1     ai2thor, for thor: scenes
# make setup ROBOT=1    only the dependencies of a robot: no torch, no transformers, no simulator
# make setup DRIVER=1   with a sourced ROS: only the dependencies of the base driver and `nav-rl stop`
# A sourced ROS works only with the system's Python.
PYTHON ?= $(if $(ROS_DISTRO),python3,python$(file < .python-version))
VENV := .venv
PIP := $(VENV)/bin/pip install --quiet --constraint constraints.txt
REQUIREMENTS := $(VENV)/bin/python scripts/requirements.py
INTERFACES := CMakeLists.txt package.xml $(wildcard cmake/* msg/* srv/* action/*)
RUN := . $(VENV)/bin/activate &&
DEPENDENCIES := $(VENV)/.$(if $(ROBOT),robot,$(if $(DRIVER),driver,installed))

ifneq ($(and $(ROBOT),$(CUDA)$(THOR)),)
$(error ROBOT=1 installs no torch and no simulator, so it excludes CUDA=1 and THOR=1)
endif

ifdef ROS_DISTRO
# With a sourced ROS, the ROS wheels are not installed, and colcon builds the package.
# PYTHONSAFEPATH: the checkout has no generated messages, and must not shadow the installed package.
RUN += . $(VENV)/ros/local_setup.sh && export PYTHONSAFEPATH=1 &&
else ifdef DRIVER
$(error DRIVER=1 needs a sourced ROS)
endif

.PHONY: setup demo test lint bench

setup: $(DEPENDENCIES) $(if $(THOR),$(VENV)/.thor)
ifdef CUDA
	$(PIP) 'torch===2.16.0'
endif
ifdef ROS_DISTRO
	@# Always rebuild, because colcon installs copies of the sources, launch files and models.
	. $(VENV)/bin/activate && colcon --log-base /dev/null build --paths . --merge-install \
		--build-base $(VENV)/build --install-base $(VENV)/ros --cmake-args -DPython3_EXECUTABLE="$$(command -v python)"
endif

demo: setup
	$(RUN) nav-rl demo

test: setup $(VENV)/.tools
	$(RUN) ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		python -m pytest --numprocesses 2 --dist loadfile

lint: setup $(VENV)/.tools
	$(RUN) ruff check . && ruff format --check . && mypy && lint-imports

bench: setup $(VENV)/.bench
	$(RUN) nav-rl bench

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(if $(ROS_DISTRO),--system-site-packages) $(VENV)
	touch $(VENV)/COLCON_IGNORE

ifdef ROS_DISTRO
$(VENV)/.installed $(VENV)/.robot $(VENV)/.driver: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(PIP) $$($(REQUIREMENTS) $(filter robot driver,$(@F:.%=%)))
	command -v colcon > /dev/null || $(PIP) colcon-ros colcon-library-path
	touch $@
else
EDITABLE_INPUTS := pyproject.toml constraints.txt $(INTERFACES) $(wildcard launch/*.py) $(VENV)/.packages

$(VENV)/.installed: $(EDITABLE_INPUTS)
	$(PIP) --editable .
	touch $@

$(VENV)/.robot: $(EDITABLE_INPUTS)
	$(PIP) $$($(REQUIREMENTS) robot ros-wheels)
	$(PIP) --no-deps --editable .
	touch $@

# The editable install records the source packages, so it is repeated whenever their list changes.
PACKAGES := $(sort $(shell find nav_rl_ros sim_bridge -name __init__.py))
ifneq ($(PACKAGES),$(file < $(VENV)/.packages))
.PHONY: $(VENV)/.packages
endif
$(VENV)/.packages: | $(VENV)/bin/pip
	@echo $(PACKAGES) > $@
endif

$(VENV)/.bench: $(VENV)/.installed
	$(PIP) $$($(REQUIREMENTS) bench)
	touch $@

$(VENV)/.tools: $(VENV)/.thor
	$(PIP) $$($(REQUIREMENTS) dev) $(if $(ROS_DISTRO),,./test/tf_message)
	touch $@

# ai2thor depends on opencv-python, which overwrites the headless build and requires GUI libraries.
$(VENV)/.thor: $(VENV)/.installed
	$(PIP) $$($(REQUIREMENTS) thor)
	$(VENV)/bin/pip uninstall --quiet --yes opencv-python
	$(PIP) --force-reinstall --no-deps opencv-python-headless
	touch $@
