# The front door. CMake does the building; `make help` lists the targets.

PREFIX ?= /usr/local
# One job for each core that has 2 GiB of memory to go with it.
JOBS ?= $(shell n=$$(($$(getconf _PHYS_PAGES) * $$(getconf PAGESIZE) / 1900000000)); \
          echo $$((n < 1 ? 1 : n < $$(nproc) ? n : $$(nproc))))
WERROR ?= OFF
FUZZ_SECONDS ?= 60
# Debian's own, which is the one that sees Debian's Python packages.
PYTHON ?= /usr/bin/python3

# $(call build,FOLDER,TYPE,TARGETS,CMAKE_OPTIONS)
define build
@cmake -GNinja -B $(1) -DCMAKE_BUILD_TYPE=$(2) -DBLASTER_WERROR=$(WERROR) $(4) \
  --log-level=WARNING >/dev/null
@ninja -C $(1) -j$(JOBS) $(3)
endef

.PHONY: all run demo demo-jobs demo-failover demo-fleet test soak sanitize tsan lint format fuzz bench \
        bench-deep install package clean help js-tools js-peers
.NOTPARALLEL:

all: need-build ## Build build/bin/blasterd and build/bin/blaster
	$(call build,build,Release,blasterd blaster)

run: all ## Start one node from xmlBlaster.properties
	build/bin/blasterd -propertyFile xmlBlaster.properties $(ARGS)

demo: need-demo all ## Three nodes and a thin link; ARGS='--seconds 60' runs it longer
	@$(PYTHON) demo/cluster/run.py $(ARGS)

demo-jobs: need-demo all ## Priority queues, buckets and registries on two nodes
	@$(PYTHON) demo/jobs/run.py $(ARGS)

demo-fleet: need-demo all ## A secured hub and two ships on thin lines, through an outage
	@$(PYTHON) demo/fleet/run.py

demo-failover: need-demo all ## A replica group that loses its leader
	@$(PYTHON) demo/failover/run.py $(ARGS)

test: need-test js-tools ## All tests; SUITES='ctest pytest js browser' picks some
	$(call build,build,Release,all)
	@$(PYTHON) scripts/run_tests.py build $(SUITES)

soak: need-build ## The simulations; BLASTER_SEEDS=N runs N seeds, BLASTER_SEED=S replays one
	$(call build,build,Release,simulation_tests)
	BLASTER_SEEDS=$(or $(BLASTER_SEEDS),5000) \
	  ctest --test-dir build -L simulation --no-tests=error --verbose -j$(JOBS)

sanitize: CHECKER = Sanitize
sanitize: ## Unit and simulation tests under ASan and UBSan; SUITES=pytest checks real nodes
tsan: CHECKER = ThreadSanitize
tsan: export TSAN_OPTIONS = suppressions=$(CURDIR)/test/tsan.supp
tsan: ## The same under TSan
sanitize tsan: SUITES ?= ctest
sanitize tsan: need-test
	$(call build,build/$@,$(CHECKER),$(if $(filter ctest,$(SUITES)),unit_tests simulation_tests) \
	  $(if $(filter-out ctest,$(SUITES)),integration_programs))
	@BLASTER_SEEDS=$(or $(BLASTER_SEEDS),10) \
	  $(PYTHON) scripts/run_tests.py build/$@ $(SUITES)

lint: need-lint js-tools js-peers ## Formatters, linters and type checkers
	$(call build,build,Release,broker/console/files.inc)
	@JOBS=$(JOBS) PYTHON=$(PYTHON) scripts/lint

format: need-lint js-tools ## Format all source
	git ls-files -z '*.cpp' '*.hpp' | xargs -0 clang-format -i
	$(PYTHON) -m black --quiet .
	npm --prefix client/js run --silent format

fuzz: need-fuzz ## Run each fuzzer for FUZZ_SECONDS; FUZZERS='json socket' picks some
	$(call build,build/fuzz,Fuzz,fuzzers,-DCMAKE_CXX_COMPILER=clang++)
	@JOBS=$(JOBS) scripts/fuzz $(FUZZ_SECONDS) $(FUZZERS)

bench: need-bench js-tools js-peers all ## Measure Blaster beside NATS, Mosquitto and beanstalkd
	$(call build,build,Release,benchmarks)
	@$(PYTHON) test/bench/run.py $(ARGS)

bench-deep: need-demo all ## Measure a queue of 10 million jobs; ARGS='--depth 1000000' for fewer
	$(call build,build,Release,benchmarks)
	@$(PYTHON) test/bench/deep_queue/run.py $(ARGS)

install: all ## Install under PREFIX, which is /usr/local; DESTDIR works too
	cmake --install build --prefix "$(abspath $(PREFIX))" --component blaster

package: need-package all ## Make build/blaster_VERSION_ARCH.deb
	cd build && cpack

clean: ## Remove all that was built or unpacked
	rm -rf build client/js/node_modules test/bench/*/node_modules

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

need-%:
	@PYTHON=$(PYTHON) scripts/need $*

js-tools: client/js/node_modules/.package-lock.json
js-peers: $(foreach peer,clients bullmq,test/bench/$(peer)/node_modules/.package-lock.json)
%/node_modules/.package-lock.json: %/package-lock.json
	npm --prefix $* ci --no-audit --no-fund
