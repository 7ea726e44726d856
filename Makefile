# A thin front for CMake. Each target installs what it lacks first, and says so.

PRESET ?= default
BUILD ?= $(if $(filter default,$(PRESET)),build,build/$(PRESET))
BUNDLE ?= build/bundle
CMAKE_FLAGS ?=

.PHONY: all configure demo test fuzz benchmarks bundle lint clean

all: configure
	cmake --build $(BUILD) --target programs

configure:
	@.ci/install build
	cmake --preset $(PRESET) -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)

demo: all
	@tests/demo.sh $(BUILD)

test: configure
	@.ci/install test
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure --parallel 2

fuzz:
	@.ci/install fuzz
	$(MAKE) configure PRESET=fuzz
	cmake --build build/fuzz --target fuzzers
	tests/fuzz/run.sh build/fuzz $(SECONDS_EACH)

benchmarks: configure
	@.ci/install benchmarks
	cmake --build $(BUILD) --target all benchmarks

bundle: benchmarks
	tests/bundle.sh $(BUILD) $(BUNDLE)

lint: configure
	@.ci/install lint
	.ci/lint $(BUILD)

clean:
	rm -rf $(BUILD)
