# Short ways into the CMake presets. Each installs the Debian packages that it lacks.

.PHONY: run build test clean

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
	ctest --preset test --parallel $$(nproc) --output-junit report.xml
	@scripts/count-tests build/test/report.xml

clean:
	rm -rf build
