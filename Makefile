# Short ways into the CMake presets. Each installs the Debian packages that it lacks.

.PHONY: run build test bench llvm-suite clean

# Plans a real workload, and runs the plan on the first GPU or else the CPU.
run: build
	build/release/bin/memyard run examples/densenet-infer.csv

build:
	@scripts/install-packages build
	cmake --preset release --log-level=WARNING
	cmake --build --preset release

test:
	@scripts/install-packages build test
	cmake --preset test --log-level=WARNING
	cmake --build --preset test
	ctest --preset test
	scripts/python-environment
	build/venv/bin/pytest --quiet --junit-xml=build/python/report.xml
	@scripts/count-tests build/test/report.xml build/python/report.xml

# `make bench ROWS="cuda:0 batch"` measures only the rows whose names contain that text.
# PEERS lists the prefixes of other libraries to compare with, separated by semicolons.
bench:
	@scripts/install-packages build test
	cmake --preset bench --log-level=WARNING -DMEMYARD_PEERS="$(PEERS)"
	cmake --build --preset bench
	scripts/python-environment
	scripts/bench build/bench $(if $(ROWS),"$(ROWS)")

# Runs LLVM's own tests of the Offload API against our drop-in. It downloads about 300 MB.
llvm-suite: build
	@scripts/install-packages llvm-suite
	tests/offload/llvm/run build/release/lib/memyard/offload

clean:
	rm -rf build
