# Builds with sanitizers, each in a directory of its own. See docs/security.md.
FUZZ_SECONDS ?= 600
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*.c))
SANITIZERS := -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
# gcc's runtime is a shared library, as the MPI adapter and the Fortran programs need.
ASAN = $(SUBMAKE) BUILD=$(BUILD)/asan CFLAGS='-O1 -g1 $(SANITIZERS)' LDFLAGS='$(SANITIZERS)'
LIBFUZZER = $(SUBMAKE) BUILD=$(BUILD)/libfuzzer CC=clang-$(LLVM) COVERAGE=-fsanitize=fuzzer-no-link \
	CFLAGS='-O1 -g $(SANITIZERS)'
TSAN = $(SUBMAKE) BUILD=$(BUILD)/tsan CC=clang-$(LLVM) CFLAGS='-O1 -g -fsanitize=thread'
# Those that are left out test other builds.
SANITIZED_TESTS ?= $(filter-out install package portable,$(patsubst tests/test_%.py,%,$(wildcard tests/test_*.py)))
# Tests of the MPI adapter load it before the sanitizer.
SANITIZED_PYTEST = SANITIZED=1 ASAN_OPTIONS=verify_asan_link_order=0 UBSAN_OPTIONS=print_stacktrace=1 \
	LSAN_OPTIONS=suppressions=$(abspath tests/leaks.supp):print_suppressions=0 \
	$(PYTHON) -m pytest $(PYTEST_FLAGS)

.PHONY: softroce asan tsan tsan-programs fuzz fuzz-programs fuzzers
# The tests that concern links, over RDMA, in one guest. See docs/rdma.md.
SOFTROCE_TESTS ?= library mismatch property faults survive fault_table
softroce: $(AFTER_DEPS)
	@$(SUBMAKE) test-programs
	BUILD=$(abspath $(BUILD)) bench/softroce --timeout 14400 --memory 4096 \
		env BUILD=$(abspath $(BUILD)) RDMA_TEST_ADDRESS=192.0.2.1 PROPERTY_CASES=20 KILLED_JOBS=100 \
		$(PYTHON) -m pytest --reactions $(PYTEST_FLAGS) $(SOFTROCE_TESTS:%=tests/test_%.py)

asan: $(AFTER_DEPS)
	@$(ASAN) test-programs
	BUILD=$(abspath $(BUILD)/asan) LDFLAGS='$(SANITIZERS)' $(SANITIZED_PYTEST) $(SIDE_BY_SIDE) \
		$(SANITIZED_TESTS:%=tests/test_%.py)

tsan-programs: $(AFTER_DEPS)
	@$(TSAN) $(BUILD)/tsan/bin/collctl $(BUILD)/tsan/tests/node

tsan: tsan-programs
	BUILD=$(abspath $(BUILD)/tsan) $(SANITIZED_PYTEST) tests/test_threads.py

fuzz-programs: $(AFTER_DEPS)
	@$(LIBFUZZER) fuzzers

fuzz: fuzz-programs
	$(PYTHON) tests/fuzz/run $(BUILD)/libfuzzer $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzzers: $(FUZZERS)

# Arithmetic has no branches worth finding, and counting them would take most of the time. The
# planner's comparisons are as many, and are not with the input.
ALL_CFLAGS += $(if $(findstring /kernel_,$@),,$(COVERAGE))
ALL_CFLAGS += $(if $(COVERAGE),$(if $(findstring /plan/,$@),-fno-sanitize-coverage=trace-cmp))
# clang would take minutes over UBSan's checks there. `make asan` has them.
$(BUILD)/obj/libcoll/core/kernel_%.o: ALL_CFLAGS += $(if $(COVERAGE),-fno-sanitize=undefined)

# See tests/fuzz/support/system.h and world.h.
SYSTEM_CALLS := clock_gettime socket bind connect listen accept4 getgrnam pool_take pool_give
$(BUILD)/fuzz/parsers: WRAPPED := getgrnam
$(BUILD)/fuzz/handshake: WRAPPED := $(SYSTEM_CALLS)
$(BUILD)/fuzz/frames $(BUILD)/fuzz/clients: WRAPPED := $(SYSTEM_CALLS) peers_send

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(call objects,admin/import/*.c) \
		$(call objects,tests/fuzz/support/*.c libcoll/client/launcher.c libcoll/client/ancestor.c) \
		$(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS) -fsanitize=fuzzer $(addprefix -Xlinker --wrap=,$(WRAPPED)))

$(BUILD)/tests/rogue: $(call objects,libcoll/core/arena.c libcoll/core/protocol.c)

test-programs: $(BUILD)/tests/node
# ThreadSanitizer calls sysconf() before it can run instrumented code, so that stays libc's.
$(BUILD)/tests/node: $(filter-out %/processors.o,$(call objects,tests/threads/node.c tests/programs/support/*.c)) \
		$(BUILD)/lib/libcoll.a $(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS) -pthread -Xlinker --wrap=mmap -Xlinker --wrap=munmap)

test-programs: $(BUILD)/tests/count-allocations.so
$(BUILD)/tests/count-allocations.so: $(call objects,tests/allocations/*.c)
	$(call link,-shared)
